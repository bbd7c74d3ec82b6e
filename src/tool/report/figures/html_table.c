#include "tool/report/figures/html_escape.h"
#include "tool/report/figures/html_page.h"
#include "tool/report/figures/html_text.h"

#include <string.h>

enum { FIRST_ROWS = 10, LONG_TEXT = 21, FOLDED_TEXT = 100, WORD = 15, MANY_COLUMNS = 7 };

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

/* What a reader who has not seen the manual needs to know. */
static void put_legend(const ebb_sheet *sheet, FILE *file) {
    static const char *const legends[][2] = {
        {"strategies",
         "<dfn>Swap</dfn> is the strategy that chooses which tensors to offload and prefetch, and "
         "<dfn>place</dfn> the one that assigns addresses. A baseline is a model of an ordinary "
         "allocator. The <dfn>footprint</dfn> is the memory that the device must have free. No "
         "equally fast plan needs less than the <dfn>lower bound</dfn>, and <dfn>above</dfn> is "
         "how much more this one needs."},
        {"settings", "The first row is the trace's own setting. <dfn>Reserves</dfn> is what "
                     "PyTorch takes when nothing limits it. <dfn>Runs in</dfn> is the least that "
                     "it needs if it empties its cache, which stalls the GPU."},
        {"ledger",
         "<dfn>Live</dfn> is what tensors asked for. With <dfn>rounding</dfn> it is "
         "memory_allocated(), and with what is <dfn>cached</dfn> for reuse, memory_reserved(). "
         "nvidia-smi also counts what is <dfn>outside</dfn> the allocator."},
        {"holders", "A row is a segment, with its largest block and the line that allocated it."},
    };
    for (size_t i = 0; i < EBB_LENGTH(legends); i++)
        if (strcmp(legends[i][0], sheet->name) == 0)
            fprintf(file, "<p class=legend>%s</p>\n", legends[i][1]);
}

/* On a phone, these would push what a plan needs and costs out of sight. */
static bool is_minor(const ebb_sheet *sheet, size_t column) {
    static const char *const keys[] = {"of_peak",       "bound_bytes",    "step_ns",
                                       "moved_bytes",   "each_way_bytes", "out_bytes_per_s",
                                       "in_bytes_per_s"};
    for (size_t i = 0; sheet->width >= MANY_COLUMNS && i < EBB_LENGTH(keys); i++)
        if (strcmp(keys[i], sheet->columns[column].key) == 0)
            return true;
    return false;
}

static void put_cell(const char *tag, const ebb_sheet *sheet, size_t column, look how,
                     const char *text, FILE *file) {
    static const char *const classes[] = {[NUMBERS] = "", " class=words", " class=long"};
    if (how < NUMBERS)
        return;
    fprintf(file, "<%s%s>", tag, is_minor(sheet, column) ? " class=minor" : classes[how]);
    if (sheet->columns[column].type == EBB_CELL_PLACE) {
        ebb_put_place(text, file);
    } else if (strlen(text) > FOLDED_TEXT) { /* such as a kernel's name, with its templates */
        fputs("<span class=folded tabindex=0>", file);
        ebb_put_escaped(text, file);
        fputs("</span>", file);
    } else {
        ebb_put_escaped(text, file);
    }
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
        put_cell("th", sheet, i, looks[i], sheet->columns[i].heading, file);
    fputs("</tr></thead>\n<tbody>\n", file);
    for (size_t row = 0; row < rows; row++) {
        fputs(row + 1 == sheet->marked_row ? "<tr class=marked>"
              : row >= shown               ? "<tr class=more>"
                                           : "<tr>",
              file);
        for (size_t i = 0; i < sheet->width; i++) {
            ebb_text scratch;
            put_cell("td", sheet, i, looks[i], text_at(sheet, row * sheet->width + i, &scratch),
                     file);
        }
        fputs("</tr>\n", file);
    }
    fputs("</tbody></table></div>\n", file);
    if (shown < rows)
        fprintf(file, "<details><summary>All %zu rows</summary></details>\n", rows);
    put_legend(sheet, file);
    fputs("</div>\n", file);
    free(looks);
}
