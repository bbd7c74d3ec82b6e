/* Traces as CSV, in two forms: a buffer list (lifetimes only) and an access trace (every event).
 * Readers fill an empty trace. Writers leave errors for the caller to find with ferror. */
#ifndef EBB_TOOL_IMPORT_CSV_TRACE_CSV_H
#define EBB_TOOL_IMPORT_CSV_TRACE_CSV_H

#include "tool/import/csv/csv_reader.h"
#include "tool/trace/trace.h"

/* Whether the first buffer has all or part of the header of either form. */
bool ebb_is_csv(const ebb_file_reader *input);
ebb_status ebb_csv_read_trace(ebb_file_reader *input, ebb_trace *trace, ebb_error *err);

/* id,lower,upper,size */
extern const ebb_csv_schema ebb_buffer_csv_schema;
ebb_status ebb_buffer_csv_read(ebb_file_reader *input, ebb_trace *trace, ebb_error *err);
void ebb_buffer_csv_write(const ebb_trace *trace, FILE *file);

/* time_ns,event,block,size */
extern const ebb_csv_schema ebb_access_csv_schema;
ebb_status ebb_access_csv_read(ebb_file_reader *input, ebb_trace *trace, ebb_error *err);
void ebb_access_csv_write(const ebb_trace *trace, FILE *file);

#endif
