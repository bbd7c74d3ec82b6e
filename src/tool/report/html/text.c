#include "tool/report/html/text.h"

#include "base/alloc.h"
#include "base/text.h"
#include "tool/report/output/html_escape.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum { MAX_UNBROKEN_BYTES = 20 }; /* what surely fits on a phone's line */

static void put_part(const char *open, const char *text, size_t length, FILE *file) {
    char *part = ebb_format("%.*s", (int)length, text);
    fputs(open, file);
    ebb_html_put_escaped(part, file);
    fputs(*open ? "</span>" : "", file);
    free(part);
}

/* The length of the space and unit that begin `text`; 0 if there are none. */
static size_t unit_bytes(const char *text) {
    static const char *const units[] = {" B",    " KiB", " MiB", " GiB", " TiB",
                                        " GB/s", " ns",  " us",  " ms",  " s"};
    for (size_t i = 0; i < EBB_LENGTH(units); i++) {
        size_t length = strlen(units[i]);
        if (ebb_has_prefix(text, units[i]) && !isalnum((unsigned char)text[length]))
            return length;
    }
    return 0;
}

void ebb_html_put_text(const char *text, FILE *file) {
    while (*text) {
        size_t length = strcspn(text, " ");
        size_t unit = isdigit((unsigned char)*text) ? unit_bytes(text + length) : 0;
        bool joined = (unit || *text == '-') && length + unit <= MAX_UNBROKEN_BYTES;
        put_part(joined ? "<span class=whole>" : "", text, length + unit, file);
        for (text += length + unit; *text == ' '; text++)
            fputc(' ', file);
    }
}

void ebb_html_put_path(const char *text, FILE *file) {
    const char *kept = text, *name = text;
    for (const char *slash; (slash = strpbrk(name, "/\\")); name = slash + 1)
        kept = name;
    if (kept > text + 1)
        put_part("<span class=folder>", text, (size_t)(kept - text), file);
    ebb_html_put_escaped(kept > text + 1 ? kept : text, file);
}
