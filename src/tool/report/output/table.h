/* A report table with typed cells, which can be rendered as terminal text, CSV, JSON or HTML. */
#ifndef EBB_TOOL_REPORT_OUTPUT_TABLE_H
#define EBB_TOOL_REPORT_OUTPUT_TABLE_H

#include "base/alloc.h"
#include "base/units.h"

#include <stdbool.h>

#define EBB_UNKNOWN INT64_MIN

typedef enum {
    EBB_CELL_TEXT,
    EBB_CELL_PATH, /* text that is shortened from the front, such as a path */
    EBB_CELL_COUNT,
    EBB_CELL_BYTES,
    EBB_CELL_NS,
    EBB_CELL_RATE,  /* bytes a second */
    EBB_CELL_SHARE, /* millionths */
} ebb_cell_type;

typedef struct {
    const char *key;     /* in CSV and JSON */
    const char *heading; /* for people */
    ebb_cell_type type;
} ebb_column;

/* Text may come from a trace. The terminal and HTML show a cell's text if it has one, whatever its
 * column's type; CSV and JSON give its number if it has one. */
typedef struct {
    int64_t number; /* may be negative, or EBB_UNKNOWN */
    const char *text;
} ebb_cell;

#define EBB_NUMBER_CELL(value) ((ebb_cell){(int64_t)(value), NULL})
#define EBB_TEXT_CELL(value) ((ebb_cell){EBB_UNKNOWN, value})

typedef struct {
    const char *name; /* its JSON key and CSV file name */
    const char *title;
    const ebb_column *columns;
    size_t width;
    EBB_VEC(ebb_cell) cells; /* row by row; the table owns their texts */
    size_t marked_row;       /* the highlighted row, counted from 1; 0 for none */
} ebb_table;

typedef EBB_VEC(ebb_table) ebb_table_list;

/* The result is valid until the next one is added. */
ebb_table *ebb_table_add(ebb_table_list *tables, const char *name, const char *title,
                         const ebb_column *columns, size_t width);
#define EBB_ADD_TABLE(tables, name, title, columns)                                                \
    ebb_table_add(tables, name, title, columns, EBB_LENGTH(columns))

/* Takes a cell for each column, and copies their texts. */
void ebb_table_add_row(ebb_table *table, const ebb_cell *row);
#define EBB_ADD_ROW(table, ...) ebb_table_add_row(table, (const ebb_cell[]){__VA_ARGS__})

const ebb_table *ebb_table_find(const ebb_table_list *tables, const char *name); /* NULL if empty */
void ebb_table_list_free(ebb_table_list *tables);

static inline size_t ebb_table_rows(const ebb_table *table) {
    return table->cells.count / table->width;
}

static inline bool ebb_is_text(ebb_cell_type type) {
    return type <= EBB_CELL_PATH;
}

/* Whether any row has something in a column. */
bool ebb_table_uses_column(const ebb_table *table, size_t column);

static inline ebb_cell ebb_optional_cell(int64_t figure) { /* unknown if negative */
    return EBB_NUMBER_CELL(figure < 0 ? EBB_UNKNOWN : figure);
}

ebb_cell ebb_share_cell(double part, double whole);

/* The cell formatted for display; "-" if unknown. May be stored in scratch. */
const char *ebb_cell_text(ebb_cell cell, ebb_cell_type type, ebb_text *scratch);

#endif
