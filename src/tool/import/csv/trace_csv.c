/* Telling the two CSV forms apart. */
#include "tool/import/csv/trace_csv.h"

enum { LEAST_COLUMNS = 2 }; /* a row that names fewer is not an attempt at a header */

bool ebb_is_csv(const ebb_stream *stream) {
    return ebb_table_header(&ebb_accesses_table, stream).found >= LEAST_COLUMNS ||
           ebb_table_header(&ebb_buffers_table, stream).found >= LEAST_COLUMNS;
}

ebb_status ebb_csv_read(ebb_stream *stream, ebb_trace *trace, ebb_error *err) {
    ebb_header accesses = ebb_table_header(&ebb_accesses_table, stream);
    ebb_header buffers = ebb_table_header(&ebb_buffers_table, stream);
    if (!accesses.missing && !buffers.missing)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "%s, line %zu: the file has the columns of both an access trace and a "
                        "buffer list; keep only one set",
                        stream->path, EBB_MAX(accesses.line, buffers.line));
    return (accesses.found >= buffers.found ? ebb_accesses_read : ebb_buffers_read)(stream, trace,
                                                                                    err);
}
