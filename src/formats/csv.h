/* The two CSV forms. Readers fill an empty trace; writers leave errors in the FILE. */
#ifndef EBB_FORMATS_CSV_H
#define EBB_FORMATS_CSV_H

#include "formats/table.h"
#include "trace/trace.h"

/* id,lower,upper,size */
extern const ebb_table ebb_buffers_table;
ebb_status ebb_buffers_read(ebb_stream *stream, ebb_trace *trace, ebb_error *err);
void ebb_buffers_write(const ebb_trace *trace, FILE *file);

/* time_ns,event,block,size */
extern const ebb_table ebb_accesses_table;
ebb_status ebb_accesses_read(ebb_stream *stream, ebb_trace *trace, ebb_error *err);
void ebb_accesses_write(const ebb_trace *trace, FILE *file);

#endif
