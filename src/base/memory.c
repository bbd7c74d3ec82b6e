#include "base/memory.h"

#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

static _Noreturn void exhausted(void) {
    ebb_say("out of memory for its own bookkeeping");
    exit(2);
}

void *ebb_zeroed(size_t count, size_t size) {
    void *items = calloc(count ? count : 1, size);
    if (!items)
        exhausted();
    return items;
}

char *ebb_format(const char *format, ...) {
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0)
        exhausted();
    return text;
}

void *ebb_vec_grow(void *items, size_t *capacity, size_t wanted, size_t size) {
    size_t doubled = *capacity ? 2 * *capacity : 2;
    *capacity = wanted > doubled ? wanted : doubled;
    void *grown = reallocarray(items, *capacity, size);
    if (!grown)
        exhausted();
    return grown;
}
