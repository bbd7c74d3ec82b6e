/* String helpers: prefixes, suffixes and UTF-8 validation. */
#ifndef EBB_BASE_TEXT_H
#define EBB_BASE_TEXT_H

#include <stdbool.h>
#include <string.h>

static inline bool ebb_has_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool ebb_has_suffix(const char *text, const char *suffix) {
    size_t length = strlen(text), wanted = strlen(suffix);
    return length >= wanted && strcmp(text + length - wanted, suffix) == 0;
}

/* The length of the UTF-8 character that begins here; 0 if there is none, as for a surrogate or an
 * overlong form. */
size_t ebb_utf8_char_bytes(const char *at);
bool ebb_is_utf8(const char *text);

/* A new string in which each byte that is not valid UTF-8 is written as \xNN. */
char *ebb_escape_invalid_utf8(const char *text);

#endif
