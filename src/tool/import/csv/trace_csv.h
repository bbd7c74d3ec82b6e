/* The two CSV forms. Readers fill an empty trace; writers leave errors in the FILE. */
#ifndef EBB_TOOL_IMPORT_CSV_TRACE_CSV_H
#define EBB_TOOL_IMPORT_CSV_TRACE_CSV_H

#include "tool/import/csv/csv_reader.h"
#include "tool/trace/trace.h"

/* Whether the first buffer has the header of either form, or most of one. */
bool ebb_is_csv(const ebb_stream *stream);
ebb_status ebb_csv_read(ebb_stream *stream, ebb_trace *trace, ebb_error *err);

/* id,lower,upper,size */
extern const ebb_table ebb_buffers_table;
ebb_status ebb_buffers_read(ebb_stream *stream, ebb_trace *trace, ebb_error *err);
void ebb_buffers_write(const ebb_trace *trace, FILE *file);

/* time_ns,event,block,size */
extern const ebb_table ebb_accesses_table;
ebb_status ebb_accesses_read(ebb_stream *stream, ebb_trace *trace, ebb_error *err);
void ebb_accesses_write(const ebb_trace *trace, FILE *file);

#endif
