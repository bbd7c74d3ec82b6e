#include "base/error.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void ebb_error_set(ebb_error *err, const char *format, ...) {
    ebb_error formatted;
    va_list args;
    va_start(args, format);
    vsnprintf(formatted.message, sizeof formatted.message, format, args);
    va_end(args);
    *err = formatted;
}

void ebb_make_printable(char *text) {
    for (unsigned char *c = (unsigned char *)text; *c;) {
        size_t length = ebb_utf8_char_bytes((char *)c);
        if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0) /* the C1 controls in UTF-8 */
            c[0] = c[1] = '?';
        else if (*c < 0x20 || *c == 0x7f || !length)
            *c = '?';
        c += length ? length : 1;
    }
}

_Atomic _Bool ebb_log_erases_line;

void ebb_log(const char *format, ...) {
    char text[2048], line[sizeof text + 16];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    ebb_make_printable(text);
    int length = snprintf(line, sizeof line, "%sebbtide: %s\n",
                          ebb_log_erases_line ? EBB_ERASE_LINE : "", text);
    ssize_t written = write(STDERR_FILENO, line, (size_t)length);
    (void)written; /* there is nowhere left to report to */
}
