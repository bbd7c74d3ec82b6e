/* Writes a report table as HTML, laid out for both wide and narrow screens. */
#include "tool/report/html/legends.h"
#include "tool/report/html/page.h"
#include "tool/report/html/text.h"
#include "tool/report/output/html_escape.h"

#include <string.h>

enum { FIRST_ROWS = 10, LONG_TEXT = 21, FOLDED_TEXT = 100, WORD = 15, MANY_COLUMNS = 7 };

/* A blank column is left out, and in a wide table a constant column is given once. On a phone, long
 * text gets a line of its own. */
typedef enum { BLANK, COMMON, NUMBERS, WORDS, LONG_WORDS, LAYOUTS } column_layout;

static const char *text_at(const ebb_table *table, size_t cell, ebb_text *scratch) {
    return ebb_cell_text(table->cells.at[cell], table->columns[cell % table->width].type, scratch);
}

static column_layout layout_of(const ebb_table *table, size_t column, size_t long_bytes) {
    const ebb_column *about = &table->columns[column];
    bool blank = true, same = true;
    size_t longest = 0;
    for (size_t i = column; i < table->cells.count; i += table->width) {
        ebb_text scratch[2];
        const char *text = text_at(table, i, &scratch[0]);
        blank &= table->cells.at[i].number == EBB_UNKNOWN && (!table->cells.at[i].text || !*text);
        same &= strcmp(text, text_at(table, column, &scratch[1])) == 0;
        longest = EBB_MAX(longest, strlen(text));
    }
    if (blank)
        return BLANK;
    if (same && *about->heading && table->width > MANY_COLUMNS && ebb_table_rows(table) > 3)
        return COMMON;
    if (!ebb_is_text(about->type))
        return NUMBERS;
    return longest >= long_bytes || strlen(about->heading) >= LONG_TEXT ? LONG_WORDS : WORDS;
}

/* If any column is long, every column wider than a word is treated as long. */
static void choose_layouts(const ebb_table *table, column_layout *layouts, size_t *counts) {
    bool any_long = false;
    for (size_t i = 0; i < table->width; i++)
        any_long |= layout_of(table, i, LONG_TEXT) == LONG_WORDS;
    for (size_t i = 0; i < table->width; i++)
        counts[layouts[i] = layout_of(table, i, any_long ? WORD + 1 : LONG_TEXT)]++;
}

static void put_common(const ebb_table *table, const column_layout *layouts, FILE *file) {
    const char *before = "<p class=common>In every row: ";
    for (size_t i = 0; i < table->width; i++) {
        ebb_text scratch;
        if (layouts[i] != COMMON)
            continue;
        fputs(before, file);
        ebb_html_put_escaped(table->columns[i].heading, file);
        fputs(" = ", file);
        ebb_html_put_escaped(text_at(table, i, &scratch), file);
        before = ", ";
    }
    fputs("</p>\n", file);
}

/* Columns hidden on a phone, where they would push the footprint and the slowdown off the
 * screen. */
static bool is_minor(const ebb_table *table, size_t column) {
    static const char *const keys[] = {"of_peak",       "bound_bytes",    "step_ns",
                                       "moved_bytes",   "each_way_bytes", "out_bytes_per_s",
                                       "in_bytes_per_s"};
    for (size_t i = 0; table->width >= MANY_COLUMNS && i < EBB_LENGTH(keys); i++)
        if (strcmp(keys[i], table->columns[column].key) == 0)
            return true;
    return false;
}

static void put_cell(const char *tag, const ebb_table *table, size_t column, column_layout how,
                     const char *text, FILE *file) {
    static const char *const classes[] = {[NUMBERS] = "", " class=words", " class=long"};
    if (how < NUMBERS)
        return;
    fprintf(file, "<%s%s>", tag, is_minor(table, column) ? " class=minor" : classes[how]);
    if (table->columns[column].type == EBB_CELL_PATH) {
        ebb_html_put_path(text, file);
    } else if (strlen(text) > FOLDED_TEXT) { /* such as a kernel's name, with its templates */
        fputs("<span class=folded tabindex=0>", file);
        ebb_html_put_escaped(text, file);
        fputs("</span>", file);
    } else {
        ebb_html_put_escaped(text, file);
    }
    fprintf(file, "</%s>", tag);
}

void ebb_table_html(const ebb_table *table, FILE *file) {
    column_layout *layouts = EBB_NEW(column_layout, table->width);
    size_t rows = ebb_table_rows(table), counts[LAYOUTS] = {0};
    choose_layouts(table, layouts, counts);
    size_t shown = rows > FIRST_ROWS * 3 / 2 ? FIRST_ROWS : rows;
    size_t short_columns = counts[NUMBERS] + counts[WORDS];
    fprintf(file, "<div class=sheet id=%s>\n<h3>", table->name);
    ebb_html_put_escaped(table->title, file);
    fputs("</h3>\n", file);
    if (counts[COMMON])
        put_common(table, layouts, file);
    fputs("<div class=scroll tabindex=0><table", file);
    if (counts[LONG_WORDS] && short_columns <= 5)
        fprintf(file, " class=stacked style='--columns:%zu'", EBB_MAX(short_columns, 1));
    fputs(">\n<thead><tr>", file);
    for (size_t i = 0; i < table->width; i++)
        put_cell("th", table, i, layouts[i], table->columns[i].heading, file);
    fputs("</tr></thead>\n<tbody>\n", file);
    for (size_t row = 0; row < rows; row++) {
        fputs(row + 1 == table->marked_row ? "<tr class=marked>"
              : row >= shown               ? "<tr class=more>"
                                           : "<tr>",
              file);
        for (size_t i = 0; i < table->width; i++) {
            ebb_text scratch;
            put_cell("td", table, i, layouts[i], text_at(table, row * table->width + i, &scratch),
                     file);
        }
        fputs("</tr>\n", file);
    }
    fputs("</tbody></table></div>\n", file);
    if (shown < rows)
        fprintf(file, "<details><summary>All %zu rows</summary></details>\n", rows);
    ebb_html_put_legend(table->name, file);
    fputs("</div>\n", file);
    free(layouts);
}
