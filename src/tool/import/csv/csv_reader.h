/* Reading a CSV table whose columns are known by name. */
#ifndef EBB_TOOL_IMPORT_CSV_CSV_READER_H
#define EBB_TOOL_IMPORT_CSV_CSV_READER_H

#include "tool/import/common/file_reader.h"
#include "tool/import/csv/csv_escape.h"

#include <stdbool.h>
#include <stdint.h>

#define EBB_CSV_COLUMNS 4

typedef struct {
    const char *columns[EBB_CSV_COLUMNS];
    /* Gets a row's fields in the order of `columns`. The path and line are added to its message. */
    ebb_status (*take_row)(void *context, const char *const *fields, ebb_error *err);
} ebb_csv_schema;

typedef struct {
    size_t line, found;  /* of the table's columns */
    const char *missing; /* the first that it lacks, or NULL */
    char separator;
} ebb_csv_header;

/* The row of the stream's first buffer that comes nearest to being the table's header. */
ebb_csv_header ebb_csv_find_header(const ebb_csv_schema *table, const ebb_file_reader *stream);

ebb_status ebb_csv_read_rows(const ebb_csv_schema *table, ebb_file_reader *stream, void *context,
                             ebb_error *err);

/* Reads a field that must be a whole number, not below 0. */
ebb_status ebb_csv_parse_number(const char *field, const char *column, int64_t *value,
                                ebb_error *err);

/* The same for bytes, which may also have a unit. */
ebb_status ebb_csv_parse_size(const char *field, int64_t *bytes, ebb_error *err);

#endif
