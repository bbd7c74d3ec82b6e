/* Looking at strings. */
#ifndef EBB_BASE_TEXT_H
#define EBB_BASE_TEXT_H

#include <stdbool.h>
#include <string.h>

static inline bool ebb_has_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The length of the UTF-8 character that begins here; 0 if there is none, as for a surrogate or an
 * overlong form. */
size_t ebb_character_bytes(const char *at);
bool ebb_is_utf8(const char *text);

#endif
