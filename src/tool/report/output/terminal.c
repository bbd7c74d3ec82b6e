#include "tool/report/output/terminal.h"

#include "base/numbers.h"

#include <stdarg.h>
#include <string.h>

enum { MAX_COLUMNS = 16, SCREEN_WIDTH = 100, MIN_COLUMN_WIDTH = 24, LABEL_WIDTH = 12 };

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
    else if (type == EBB_CELL_PATH)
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
static const char *text_at(const ebb_table *table, size_t row, size_t column, ebb_text *scratch) {
    return row ? ebb_cell_text(table->cells.at[(row - 1) * table->width + column],
                               table->columns[column].type, scratch)
               : table->columns[column].heading;
}

static bool is_shown(const ebb_table *table, size_t row, size_t max_rows) {
    return row <= max_rows || row == table->marked_row;
}

/* Shrinks the widest column to fit the screen. Returns the last column that is used. */
static size_t measure(const ebb_table *table, size_t max_rows, size_t *widths) {
    size_t total = 0, widest = 0, last = 0;
    for (size_t column = 0; column < table->width; column++) {
        if (!ebb_table_uses_column(table, column))
            continue;
        for (size_t row = 0; row <= ebb_table_rows(table); row++) {
            ebb_text scratch;
            if (is_shown(table, row, max_rows))
                widths[column] = EBB_MAX(widths[column],
                                         count_characters(text_at(table, row, column, &scratch)));
        }
        total += widths[column] + 2;
        widest = widths[column] > widths[widest] ? column : widest;
        last = column;
    }
    if (total > SCREEN_WIDTH && widths[widest] > MIN_COLUMN_WIDTH)
        widths[widest] -= EBB_MIN(total - SCREEN_WIDTH, widths[widest] - MIN_COLUMN_WIDTH);
    return last;
}

void ebb_print_table(const ebb_table *table, bool titled, size_t max_rows, FILE *file) {
    if (!table || !table->cells.count)
        return;
    size_t widths[MAX_COLUMNS] = {0}, last = measure(table, max_rows, widths);
    fprintf(file, "\n%s%s", titled ? table->title : "", titled ? "\n" : "");
    for (size_t row = 0; row <= ebb_table_rows(table); row++) {
        if (!is_shown(table, row, max_rows))
            continue;
        if (table->marked_row)
            fputc(row == table->marked_row ? '*' : ' ', file);
        for (size_t column = 0; column <= last; column++) {
            ebb_text scratch;
            if (widths[column])
                print_cell(text_at(table, row, column, &scratch), table->columns[column].type,
                           widths[column], column == last, file);
        }
        fputc('\n', file);
    }
    if (max_rows < ebb_table_rows(table) - (table->marked_row > max_rows))
        fprintf(file, "  (--all shows %zu rows)\n", ebb_table_rows(table));
}

/* False if the document has no difference, because there was one input. */
static bool print_difference(const ebb_document *document, size_t max_rows, FILE *file) {
    const ebb_table *difference = ebb_table_find(&document->tables, "difference");
    ebb_print_table(difference, true, SIZE_MAX, file);
    ebb_print_table(ebb_table_find(&document->tables, "kind_changes"), true, max_rows, file);
    ebb_print_table(ebb_table_find(&document->tables, "site_changes"), true, max_rows, file);
    return difference;
}

void ebb_print_missing(const ebb_document *document, FILE *file) {
    if (document->missing.count)
        fputs("\nThis input cannot tell\n", file);
    ebb_print_lines(&document->missing, "  ", file);
}

void ebb_print_profile(const ebb_document *document, size_t max_rows, FILE *file) {
    ebb_print_lines(&document->verdict, "", file);
    if (document->verdict.count)
        fputc('\n', file);
    ebb_print_facts(&document->facts, file);
    ebb_print_lines(&document->notes, "Note: ", file);
    if (print_difference(document, max_rows, file))
        return;
    EBB_EACH (table, document->tables) {
        bool whole = strcmp(table->name, "kinds") == 0 || strcmp(table->name, "allocations") == 0;
        ebb_print_table(table, true, whole ? SIZE_MAX : max_rows, file);
    }
    ebb_print_missing(document, file);
}
