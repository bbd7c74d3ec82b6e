#include "base/text.h"

#include "base/alloc.h"

#include <stdint.h>
#include <stdio.h>

size_t ebb_utf8_char_bytes(const char *at) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *text = (const unsigned char *)at;
    if (*text < 0xc0 || *text > 0xf4)
        return *text < 0x80;
    size_t length = 2 + (*text >= 0xe0) + (*text >= 0xf0);
    uint32_t code = *text & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if (text[i] >> 6 != 2)
            return 0;
        code = code << 6 | (text[i] & 0x3fu);
    }
    bool forbidden = code >> 11 == 0xd800 >> 11 || code > 0x10ffff;
    return code < least[length] || forbidden ? 0 : length;
}

bool ebb_is_utf8(const char *text) {
    for (size_t length; *text; text += length)
        if (!(length = ebb_utf8_char_bytes(text)))
            return false;
    return true;
}

char *ebb_escape_invalid_utf8(const char *text) {
    char *escaped = EBB_NEW(char, 4 * strlen(text) + 1), *end = escaped;
    for (size_t length; *text; text += length ? length : 1)
        if ((length = ebb_utf8_char_bytes(text)))
            end = mempcpy(end, text, length);
        else
            end += snprintf(end, 5, "\\x%02x", (unsigned char)*text);
    return escaped;
}
