#include "base/alloc.h"

#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

/* Not exit: the program's exit handlers might call the library, and wait for a lock that this
 * thread holds. */
void ebb_exit_out_of_memory(void) {
    ebb_log("out of memory for its own bookkeeping");
    quick_exit(2);
}

void *ebb_calloc(size_t count, size_t size) {
    void *items = calloc(count ? count : 1, size);
    if (!items)
        ebb_exit_out_of_memory();
    return items;
}

char *ebb_format(const char *format, ...) {
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0)
        ebb_exit_out_of_memory();
    return text;
}

char *ebb_real_path(const char *path) {
    char *real = realpath(path, NULL);
    if (!real && errno == ENOMEM)
        ebb_exit_out_of_memory();
    return real;
}

void *ebb_realloc(void *items, size_t size) {
    void *resized = realloc(items, size ? size : 1);
    if (!resized)
        ebb_exit_out_of_memory();
    return resized;
}

void *ebb_vec_grow(void *items, size_t *capacity, size_t wanted, size_t size) {
    size_t doubled = *capacity ? 2 * *capacity : 2;
    *capacity = wanted > doubled ? wanted : doubled;
    void *grown = reallocarray(items, *capacity, size);
    if (!grown)
        ebb_exit_out_of_memory();
    return grown;
}
