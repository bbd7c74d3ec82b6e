/* The two CSV forms. Readers fill an empty trace; writers leave errors in the FILE. */
#ifndef EBB_TOOL_IMPORT_CSV_TRACE_CSV_H
#define EBB_TOOL_IMPORT_CSV_TRACE_CSV_H

#include "tool/import/csv/csv_reader.h"
#include "tool/trace/trace.h"

/* Whether the first buffer has the header of either form, or most of one. */
bool ebb_is_csv(const ebb_file_reader *stream);
ebb_status ebb_csv_read_trace(ebb_file_reader *stream, ebb_trace *trace, ebb_error *err);

/* id,lower,upper,size */
extern const ebb_csv_schema ebb_buffer_csv_schema;
ebb_status ebb_buffer_csv_read(ebb_file_reader *stream, ebb_trace *trace, ebb_error *err);
void ebb_buffer_csv_write(const ebb_trace *trace, FILE *file);

/* time_ns,event,block,size */
extern const ebb_csv_schema ebb_access_csv_schema;
ebb_status ebb_access_csv_read(ebb_file_reader *stream, ebb_trace *trace, ebb_error *err);
void ebb_access_csv_write(const ebb_trace *trace, FILE *file);

#endif
