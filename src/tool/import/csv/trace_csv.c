#include "tool/import/csv/trace_csv.h"

enum { MIN_HEADER_COLUMNS = 2 }; /* a row with fewer known names is not taken for a header */

bool ebb_is_csv(const ebb_file_reader *input) {
    return ebb_csv_find_header(&ebb_access_csv_schema, input).found >= MIN_HEADER_COLUMNS ||
           ebb_csv_find_header(&ebb_buffer_csv_schema, input).found >= MIN_HEADER_COLUMNS;
}

ebb_status ebb_csv_read_trace(ebb_file_reader *input, ebb_trace *trace, ebb_error *err) {
    ebb_csv_header accesses = ebb_csv_find_header(&ebb_access_csv_schema, input);
    ebb_csv_header buffers = ebb_csv_find_header(&ebb_buffer_csv_schema, input);
    if (!accesses.missing && !buffers.missing)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "%s, line %zu: the file has the columns of both an access trace and a "
                        "buffer list; keep only one set",
                        input->path, EBB_MAX(accesses.line, buffers.line));
    return (accesses.found >= buffers.found ? ebb_access_csv_read
                                            : ebb_buffer_csv_read)(input, trace, err);
}
