/* A table whose cells keep their values, so that each medium can write them in its own way. */
#ifndef EBB_TOOL_REPORT_OUTPUT_TABLE_H
#define EBB_TOOL_REPORT_OUTPUT_TABLE_H

#include "base/alloc.h"
#include "base/units.h"

#include <stdbool.h>

#define EBB_UNKNOWN INT64_MIN

typedef enum {
    EBB_CELL_TEXT,
    EBB_CELL_PLACE, /* text whose end matters most, such as a path */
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

/* Text may come from a trace. People are shown a cell's text if it has one, whatever its column;
 * programs are given its number if it has one. */
typedef struct {
    int64_t number; /* may be negative, or EBB_UNKNOWN */
    const char *text;
} ebb_cell;

#define EBB_NUMBER_CELL(value) ((ebb_cell){(int64_t)(value), NULL})
#define EBB_TEXT_CELL(value) ((ebb_cell){EBB_UNKNOWN, value})

typedef struct {
    const char *name; /* a key, and a file's name */
    const char *title;
    const ebb_column *columns;
    size_t width;
    EBB_VEC(ebb_cell) cells; /* row by row; their texts are the sheet's own */
    size_t marked_row;       /* to stand out, counted from 1; 0 for none */
} ebb_sheet;

typedef EBB_VEC(ebb_sheet) ebb_sheets;

/* The result is valid until the next one is added. */
ebb_sheet *ebb_sheet_add(ebb_sheets *sheets, const char *name, const char *title,
                         const ebb_column *columns, size_t width);
#define EBB_SHEET(sheets, name, title, columns)                                                    \
    ebb_sheet_add(sheets, name, title, columns, EBB_LENGTH(columns))

/* Takes a cell for each column, and copies their texts. */
void ebb_sheet_put(ebb_sheet *sheet, const ebb_cell *row);
#define EBB_ROW(sheet, ...) ebb_sheet_put(sheet, (const ebb_cell[]){__VA_ARGS__})

const ebb_sheet *ebb_sheet_find(const ebb_sheets *sheets, const char *name); /* NULL if empty */
void ebb_sheets_free(ebb_sheets *sheets);

static inline size_t ebb_sheet_rows(const ebb_sheet *sheet) {
    return sheet->cells.count / sheet->width;
}

static inline bool ebb_is_text(ebb_cell_type type) {
    return type <= EBB_CELL_PLACE;
}

/* Whether any row has something in a column. */
bool ebb_sheet_uses(const ebb_sheet *sheet, size_t column);

static inline ebb_cell ebb_known_cell(int64_t figure) { /* which is unknown if negative */
    return EBB_NUMBER_CELL(figure < 0 ? EBB_UNKNOWN : figure);
}

ebb_cell ebb_share_cell(double part, double whole);

/* As people read it; "-" if unknown. May be stored in scratch. */
const char *ebb_cell_text(ebb_cell cell, ebb_cell_type type, ebb_text *scratch);

#endif
