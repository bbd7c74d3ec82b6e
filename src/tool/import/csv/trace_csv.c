/* Telling the two CSV forms apart. */
#include "tool/import/csv/trace_csv.h"

enum { LEAST_COLUMNS = 2 }; /* a row that names fewer is not an attempt at a header */

bool ebb_is_csv(const ebb_file_reader *stream) {
    return ebb_csv_find_header(&ebb_access_csv_schema, stream).found >= LEAST_COLUMNS ||
           ebb_csv_find_header(&ebb_buffer_csv_schema, stream).found >= LEAST_COLUMNS;
}

ebb_status ebb_csv_read_trace(ebb_file_reader *stream, ebb_trace *trace, ebb_error *err) {
    ebb_csv_header accesses = ebb_csv_find_header(&ebb_access_csv_schema, stream);
    ebb_csv_header buffers = ebb_csv_find_header(&ebb_buffer_csv_schema, stream);
    if (!accesses.missing && !buffers.missing)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "%s, line %zu: the file has the columns of both an access trace and a "
                        "buffer list; keep only one set",
                        stream->path, EBB_MAX(accesses.line, buffers.line));
    return (accesses.found >= buffers.found ? ebb_access_csv_read
                                            : ebb_buffer_csv_read)(stream, trace, err);
}
