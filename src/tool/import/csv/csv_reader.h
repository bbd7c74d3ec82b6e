/* Reads a CSV file with libcsv, finding its separator, its header row and the wanted columns by
 * name. */
#ifndef EBB_TOOL_IMPORT_CSV_CSV_READER_H
#define EBB_TOOL_IMPORT_CSV_CSV_READER_H

#include "tool/import/common/file_reader.h"
#include "tool/import/csv/csv_escape.h"

#include <stdbool.h>
#include <stdint.h>

#define EBB_CSV_COLUMNS 4

typedef struct {
    const char *columns[EBB_CSV_COLUMNS];
    /* Receives a row's fields in the order of `columns`. The reader adds the path and line to the
     * message of a failure. */
    ebb_status (*read_row)(void *context, const char *const *fields, ebb_error *err);
} ebb_csv_schema;

typedef struct {
    size_t line, found;  /* `found` counts the schema's columns */
    const char *missing; /* the first column that is missing, or NULL */
    char separator;
} ebb_csv_header;

/* The row in the first buffer that best matches the schema's columns. */
ebb_csv_header ebb_csv_find_header(const ebb_csv_schema *schema, const ebb_file_reader *input);

ebb_status ebb_csv_read_rows(const ebb_csv_schema *schema, ebb_file_reader *input, void *context,
                             ebb_error *err);

/* Parses a field that must be a whole number, 0 or more. */
ebb_status ebb_csv_parse_number(const char *field, const char *column, int64_t *value,
                                ebb_error *err);

/* Parses a size in bytes, which may have a unit. */
ebb_status ebb_csv_parse_size(const char *field, int64_t *bytes, ebb_error *err);

#endif
