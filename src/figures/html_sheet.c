#include "figures/html.h"
#include "figures/markup.h"

#include <string.h>

enum { FIRST_ROWS = 10, LONG_TEXT = 21, WORD = 11, MANY_COLUMNS = 7 };

/* A blank column is left out, and in a wide table one that never changes is given once. On a phone,
 * long text gets a line of its own. */
typedef enum { BLANK, COMMON, NUMBERS, WORDS, LONG_WORDS, LOOKS } look;

static const char *text_at(const ebb_sheet *sheet, size_t cell, ebb_text *scratch) {
    return ebb_cell_text(sheet->cells.at[cell], sheet->columns[cell % sheet->width].type, scratch);
}

static look look_of(const ebb_sheet *sheet, size_t column, size_t long_bytes) {
    const ebb_column *about = &sheet->columns[column];
    bool blank = true, same = true;
    size_t longest = 0;
    for (size_t i = column; i < sheet->cells.count; i += sheet->width) {
        ebb_text scratch[2];
        const char *text = text_at(sheet, i, &scratch[0]);
        blank &= sheet->cells.at[i].number == EBB_UNKNOWN && (!sheet->cells.at[i].text || !*text);
        same &= strcmp(text, text_at(sheet, column, &scratch[1])) == 0;
        longest = EBB_MAX(longest, strlen(text));
    }
    if (blank)
        return BLANK;
    if (same && *about->heading && sheet->width > MANY_COLUMNS && ebb_sheet_rows(sheet) > 3)
        return COMMON;
    if (!ebb_is_text(about->type))
        return NUMBERS;
    return longest >= long_bytes || strlen(about->heading) >= LONG_TEXT ? LONG_WORDS : WORDS;
}

/* Where one column is long, so is any that is wider than a word. */
static void choose_looks(const ebb_sheet *sheet, look *looks, size_t *counts) {
    bool any_long = false;
    for (size_t i = 0; i < sheet->width; i++)
        any_long |= look_of(sheet, i, LONG_TEXT) == LONG_WORDS;
    for (size_t i = 0; i < sheet->width; i++)
        counts[looks[i] = look_of(sheet, i, any_long ? WORD + 1 : LONG_TEXT)]++;
}

static void put_common(const ebb_sheet *sheet, const look *looks, FILE *file) {
    const char *before = "<p class=common>In every row: ";
    for (size_t i = 0; i < sheet->width; i++) {
        ebb_text scratch;
        if (looks[i] != COMMON)
            continue;
        fputs(before, file);
        ebb_put_escaped(sheet->columns[i].heading, file);
        fputs(" = ", file);
        ebb_put_escaped(text_at(sheet, i, &scratch), file);
        before = ", ";
    }
    fputs("</p>\n", file);
}

static void put_cell(const char *tag, look how, const char *text, FILE *file) {
    static const char *const classes[] = {[NUMBERS] = "", " class=words", " class=long"};
    if (how < NUMBERS)
        return;
    fprintf(file, "<%s%s>", tag, classes[how]);
    ebb_put_escaped(text, file);
    fprintf(file, "</%s>", tag);
}

void ebb_sheet_html(const ebb_sheet *sheet, FILE *file) {
    look *looks = EBB_NEW(look, sheet->width);
    size_t rows = ebb_sheet_rows(sheet), counts[LOOKS] = {0};
    choose_looks(sheet, looks, counts);
    size_t shown = rows > FIRST_ROWS * 3 / 2 ? FIRST_ROWS : rows;
    size_t brief_columns = counts[NUMBERS] + counts[WORDS];
    fprintf(file, "<div class=sheet id=%s>\n<h3>", sheet->name);
    ebb_put_escaped(sheet->title, file);
    fputs("</h3>\n", file);
    if (counts[COMMON])
        put_common(sheet, looks, file);
    fputs("<div class=scroll tabindex=0><table", file);
    if (counts[LONG_WORDS] && brief_columns <= 5)
        fprintf(file, " class=stacked style='--columns:%zu'", EBB_MAX(brief_columns, 1));
    fputs(">\n<thead><tr>", file);
    for (size_t i = 0; i < sheet->width; i++)
        put_cell("th", looks[i], sheet->columns[i].heading, file);
    fputs("</tr></thead>\n<tbody>\n", file);
    for (size_t row = 0; row < rows; row++) {
        fputs(row + 1 == sheet->marked_row ? "<tr class=marked>"
              : row >= shown               ? "<tr class=more>"
                                           : "<tr>",
              file);
        for (size_t i = 0; i < sheet->width; i++) {
            ebb_text scratch;
            put_cell("td", looks[i], text_at(sheet, row * sheet->width + i, &scratch), file);
        }
        fputs("</tr>\n", file);
    }
    fputs("</tbody></table></div>\n", file);
    if (shown < rows)
        fprintf(file, "<details><summary>All %zu rows</summary></details>\n", rows);
    fputs("</div>\n", file);
    free(looks);
}
