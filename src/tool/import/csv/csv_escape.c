#include "tool/import/csv/csv_escape.h"

#include "base/alloc.h"
#include "base/error.h"

#include <csv.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

/* A spreadsheet that expects another separator begins a cell after any of these. */
#define BREAKS ";\t\r\n"

/* Text that looks guarded already is guarded again, so that it too comes back as it was. */
static bool needs_guard(const char *text) {
    text += strspn(text, "'\" ");
    if (text[0] == '-' && !text[1 + strspn(text + 1, "0123456789")])
        return false;
    return *text && strchr("=+-@", *text);
}

static size_t piece_length(const char *text) {
    size_t length = strcspn(text, BREAKS);
    return length + (text[length] != '\0');
}

static bool is_plain(const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c < ' ' || *c > '~' || *c == ',' || *c == ';' || *c == '"')
            return false;
    return !needs_guard(text);
}

void ebb_csv_write_field(FILE *file, const char *text) {
    if (is_plain(text)) {
        fputs(text, file);
        return;
    }
    char *cell = EBB_NEW(char, 2 * strlen(text) + 1), *end = cell;
    for (size_t length; (length = piece_length(text)); text += length) {
        if (needs_guard(text))
            *end++ = '\'';
        end = mempcpy(end, text, length);
    }
    if (isatty(fileno(file)))
        ebb_make_printable(cell);
    if (strpbrk(cell, ",\"" BREAKS))
        csv_fwrite(file, cell, strlen(cell));
    else
        fputs(cell, file);
    free(cell);
}

void ebb_csv_unescape(char *text) {
    char *end = text;
    for (size_t length; *text; text += length, end += length) {
        text += *text == '\'' && needs_guard(text);
        length = piece_length(text);
        memmove(end, text, length);
    }
    *end = '\0';
}
