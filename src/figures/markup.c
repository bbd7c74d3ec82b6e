#include "figures/markup.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Of the character that begins here; 0 if there is none. */
static size_t character_bytes(const unsigned char *text) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*text < 0xc0 || *text > 0xf4)
        return *text < 0x80;
    size_t length = 2 + (*text >= 0xe0) + (*text >= 0xf0);
    uint32_t code = *text & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if (text[i] >> 6 != 2)
            return 0;
        code = code << 6 | (text[i] & 0x3fu);
    }
    bool barred = code >> 11 == 0xd800 >> 11 || code >> 1 == 0xfffe >> 1 || code > 0x10ffff;
    return code < least[length] || barred ? 0 : length;
}

char *ebb_legible(const char *text) {
    char *copy = ebb_format("%s", text);
    ebb_make_printable(copy);
    for (char *c = copy; *c;) {
        size_t length = character_bytes((unsigned char *)c);
        if (length)
            c += length;
        else
            *c++ = '?';
    }
    return copy;
}

void ebb_put_escaped(const char *text, FILE *file) {
    char *legible = ebb_legible(text);
    for (const char *c = legible; *c; c++)
        if (strchr("<>&\"'", *c))
            fprintf(file, "&#%d;", *c);
        else
            fputc(*c, file);
    free(legible);
}

/* Returns where the tag ends. No text of ours is ever inside one. */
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

void ebb_put_svg(const char *root, const char *prefix, FILE *file) {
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
