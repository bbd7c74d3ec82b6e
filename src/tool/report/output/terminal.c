#include "tool/report/output/terminal.h"

#include "base/numbers.h"

#include <stdarg.h>
#include <string.h>

enum { MAX_COLUMNS = 16, SCREEN_WIDTH = 100, LEAST_ROOM = 24, LABEL_WIDTH = 12 };

void ebb_print_line(FILE *file, const char *format, ...) {
    char line[8192];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    ebb_make_printable(line);
    fprintf(file, "%s\n", line);
}

void ebb_print_lines(const ebb_lines *lines, const char *prefix, FILE *file) {
    EBB_EACH (line, *lines)
        ebb_print_line(file, "%s%s", prefix, *line);
}

void ebb_print_facts(const ebb_facts *facts, FILE *file) {
    EBB_EACH (fact, *facts)
        ebb_print_line(file, "%-*s %s", LABEL_WIDTH, fact->label, fact->text);
}

static size_t count_characters(const char *text) {
    size_t count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

static const char *skip_characters(const char *text, size_t count) {
    for (; *text && (count || (*text & 0xc0) == 0x80); text++)
        count -= (*text & 0xc0) != 0x80;
    return text;
}

static void print_cell(const char *text, ebb_cell_type type, size_t width, bool last, FILE *file) {
    size_t length = count_characters(text);
    char *fitted;
    if (length <= width)
        fitted = ebb_format("%s", text);
    else if (type == EBB_CELL_PLACE)
        fitted = ebb_format("...%s", skip_characters(text, length - (width - 3)));
    else
        fitted = ebb_format("%.*s...", (int)(skip_characters(text, width - 3) - text), text);
    ebb_make_printable(fitted);
    int spaces = length < width ? (int)(width - length) : 0;
    if (!last || *fitted)
        fprintf(file, "  %*s%s%*s", ebb_is_text(type) ? 0 : spaces, "", fitted,
                ebb_is_text(type) && !last ? spaces : 0, "");
    free(fitted);
}

/* Rows count from 1, and 0 is the headings. */
static const char *text_at(const ebb_sheet *sheet, size_t row, size_t column, ebb_text *scratch) {
    return row ? ebb_cell_text(sheet->cells.at[(row - 1) * sheet->width + column],
                               sheet->columns[column].type, scratch)
               : sheet->columns[column].heading;
}

static bool is_shown(const ebb_sheet *sheet, size_t row, size_t most_rows) {
    return row <= most_rows || row == sheet->marked_row;
}

/* The widest column gives way to the screen. Returns the last that is used. */
static size_t measure(const ebb_sheet *sheet, size_t most_rows, size_t *widths) {
    size_t total = 0, widest = 0, last = 0;
    for (size_t column = 0; column < sheet->width; column++) {
        if (!ebb_sheet_uses(sheet, column))
            continue;
        for (size_t row = 0; row <= ebb_sheet_rows(sheet); row++) {
            ebb_text scratch;
            if (is_shown(sheet, row, most_rows))
                widths[column] = EBB_MAX(widths[column],
                                         count_characters(text_at(sheet, row, column, &scratch)));
        }
        total += widths[column] + 2;
        widest = widths[column] > widths[widest] ? column : widest;
        last = column;
    }
    if (total > SCREEN_WIDTH && widths[widest] > LEAST_ROOM)
        widths[widest] -= EBB_MIN(total - SCREEN_WIDTH, widths[widest] - LEAST_ROOM);
    return last;
}

void ebb_print_sheet(const ebb_sheet *sheet, bool titled, size_t most_rows, FILE *file) {
    if (!sheet || !sheet->cells.count)
        return;
    size_t widths[MAX_COLUMNS] = {0}, last = measure(sheet, most_rows, widths);
    fprintf(file, "\n%s%s", titled ? sheet->title : "", titled ? "\n" : "");
    for (size_t row = 0; row <= ebb_sheet_rows(sheet); row++) {
        if (!is_shown(sheet, row, most_rows))
            continue;
        if (sheet->marked_row)
            fputc(row == sheet->marked_row ? '*' : ' ', file);
        for (size_t column = 0; column <= last; column++) {
            ebb_text scratch;
            if (widths[column])
                print_cell(text_at(sheet, row, column, &scratch), sheet->columns[column].type,
                           widths[column], column == last, file);
        }
        fputc('\n', file);
    }
    if (most_rows < ebb_sheet_rows(sheet) - (sheet->marked_row > most_rows))
        fprintf(file, "  (--all shows %zu rows)\n", ebb_sheet_rows(sheet));
}

/* False if the brief is of one input. */
static bool print_difference(const ebb_brief *brief, size_t most_rows, FILE *file) {
    const ebb_sheet *difference = ebb_sheet_find(&brief->sheets, "difference");
    ebb_print_sheet(difference, true, SIZE_MAX, file);
    ebb_print_sheet(ebb_sheet_find(&brief->sheets, "kind_changes"), true, most_rows, file);
    ebb_print_sheet(ebb_sheet_find(&brief->sheets, "site_changes"), true, most_rows, file);
    return difference;
}

void ebb_print_missing(const ebb_brief *brief, FILE *file) {
    if (brief->missing.count)
        fputs("\nThis input cannot tell\n", file);
    ebb_print_lines(&brief->missing, "  ", file);
}

void ebb_print_profile(const ebb_brief *brief, size_t most_rows, FILE *file) {
    ebb_print_lines(&brief->verdict, "", file);
    if (brief->verdict.count)
        fputc('\n', file);
    ebb_print_facts(&brief->facts, file);
    ebb_print_lines(&brief->notes, "Note: ", file);
    if (print_difference(brief, most_rows, file))
        return;
    EBB_EACH (sheet, brief->sheets) {
        bool whole = strcmp(sheet->name, "kinds") == 0 || strcmp(sheet->name, "allocations") == 0;
        ebb_print_sheet(sheet, true, whole ? SIZE_MAX : most_rows, file);
    }
    ebb_print_missing(brief, file);
}
