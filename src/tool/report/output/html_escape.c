#include "tool/report/output/html_escape.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/text.h"

#include <stdbool.h>
#include <string.h>

static bool is_invalid_in_xml(const char *at) {
    return ebb_has_prefix(at, "\xef\xbf\xbe") || ebb_has_prefix(at, "\xef\xbf\xbf");
}

char *ebb_xml_safe_text(const char *text) {
    char *copy = ebb_format("%s", text);
    ebb_make_printable(copy);
    for (char *c = copy; *c; c++)
        if (is_invalid_in_xml(c))
            memset(c, '?', 3);
    return copy;
}

void ebb_html_put_escaped(const char *text, FILE *file) {
    char *safe = ebb_xml_safe_text(text);
    for (const char *c = safe; *c; c++)
        if (strchr("<>&\"'", *c))
            fprintf(file, "&#%d;", *c);
        else
            fputc(*c, file);
    free(safe);
}

/* Copies a tag, prefixing its ids, and returns its end. Text from a trace is never inside a tag. */
static const char *put_tag(const char *tag, const char *prefix, FILE *file) {
    static const char *const marks[] = {" id='", " id=\"", "href='#", "href=\"#", "url(#"};
    const char *c = tag;
    while (*c && *c != '>') {
        size_t mark = 0;
        while (mark < EBB_LENGTH(marks) && !ebb_has_prefix(c, marks[mark]))
            mark++;
        if (mark < EBB_LENGTH(marks)) {
            fprintf(file, "%s%s-", marks[mark], prefix);
            c += strlen(marks[mark]);
        } else {
            fputc(*c++, file);
        }
    }
    return c;
}

void ebb_html_put_svg(const char *root, const char *prefix, FILE *file) {
    for (const char *c = root; *c;) {
        if (ebb_has_prefix(c, "<title>") || ebb_has_prefix(c, "<desc>")) {
            c = strchrnul(strchrnul(c + 1, '<'), '>');
            c += *c != '\0';
        } else if (*c == '<') {
            c = put_tag(c, prefix, file);
        } else if (*c == '\t') {
            c++;
        } else {
            fputc(*c++, file);
        }
    }
}
