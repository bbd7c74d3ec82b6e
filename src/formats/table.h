/* Reading a CSV table whose columns are known by name. */
#ifndef EBB_FORMATS_TABLE_H
#define EBB_FORMATS_TABLE_H

#include "formats/stream.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define EBB_TABLE_COLUMNS 4

typedef struct {
    const char *columns[EBB_TABLE_COLUMNS];
    /* Gets a row's fields in the order of `columns`. The path and line are added to its message. */
    ebb_status (*take_row)(void *context, const char *const *fields, ebb_error *err);
} ebb_table;

/* The separator under which the stream's first buffer holds the table's header, or 0. */
char ebb_table_separator(const ebb_table *table, const ebb_stream *stream);

ebb_status ebb_table_read(const ebb_table *table, ebb_stream *stream, void *context,
                          ebb_error *err);

/* Reads a field that must be a whole number, not below 0. */
ebb_status ebb_table_number(const char *field, const char *column, int64_t *value, ebb_error *err);

/* Writes a field, quoted if it needs to be. */
void ebb_table_write_text(FILE *file, const char *text);

#endif
