#include "tool/import/csv/csv_escape.h"

#include "base/alloc.h"
#include "base/error.h"

#include <csv.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

/* A spreadsheet set to another separator starts a new cell after any of these. */
#define OTHER_SEPARATORS ";\t\r\n"

/* Text that already looks escaped is escaped again, so that it also survives a round trip. */
static bool needs_escape(const char *text) {
    text += strspn(text, "'\" ");
    if (text[0] == '-' && !text[1 + strspn(text + 1, "0123456789")])
        return false;
    return *text && strchr("=+-@", *text);
}

static size_t part_length(const char *text) {
    size_t length = strcspn(text, OTHER_SEPARATORS);
    return length + (text[length] != '\0');
}

static bool is_plain(const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c < ' ' || *c > '~' || *c == ',' || *c == ';' || *c == '"')
            return false;
    return !needs_escape(text);
}

void ebb_csv_write_field(FILE *file, const char *text) {
    if (is_plain(text)) {
        fputs(text, file);
        return;
    }
    char *cell = EBB_NEW(char, 2 * strlen(text) + 1), *end = cell;
    for (size_t length; (length = part_length(text)); text += length) {
        if (needs_escape(text))
            *end++ = '\'';
        end = mempcpy(end, text, length);
    }
    if (isatty(fileno(file)))
        ebb_make_printable(cell);
    if (strpbrk(cell, ",\"" OTHER_SEPARATORS))
        csv_fwrite(file, cell, strlen(cell));
    else
        fputs(cell, file);
    free(cell);
}

void ebb_csv_unescape(char *text) {
    char *end = text;
    for (size_t length; *text; text += length, end += length) {
        text += *text == '\'' && needs_escape(text);
        length = part_length(text);
        memmove(end, text, length);
    }
    *end = '\0';
}
