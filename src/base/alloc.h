/* Heap allocation for ebbtide's own data, and growable arrays. These never return NULL: running out
 * of memory ends the process with a message. Outputs are renamed into place, so none is left half
 * written. */
#ifndef EBB_BASE_ALLOC_H
#define EBB_BASE_ALLOC_H

#include <stddef.h>
#include <stdlib.h>

/* Says that memory has run out, and ends the process by quick_exit. */
_Noreturn void ebb_exit_out_of_memory(void);

/* As realloc, but never NULL. */
void *ebb_realloc(void *items, size_t size) __attribute__((returns_nonnull));

/* As realpath, but a lack of memory is not taken for a missing file. Release with free. */
char *ebb_real_path(const char *path);

/* Zeroed, never NULL; release with free. */
void *ebb_calloc(size_t count, size_t size) __attribute__((returns_nonnull, malloc));
#define EBB_NEW(type, count) ((type *)ebb_calloc(count, sizeof(type)))

/* A formatted string; release with free. */
char *ebb_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* A growable array. All zeros is empty; release with free(vec.at). */
#define EBB_VEC(type)                                                                              \
    struct {                                                                                       \
        type *at;                                                                                  \
        size_t count, capacity;                                                                    \
    }

void *ebb_vec_grow(void *items, size_t *capacity, size_t wanted, size_t size)
    __attribute__((returns_nonnull));

#define EBB_RESERVE(vec, wanted)                                                                   \
    ((wanted) > (vec).capacity || !(vec).at                                                        \
         ? (void)((vec).at = (__typeof__((vec).at))ebb_vec_grow((vec).at, &(vec).capacity, wanted, \
                                                                sizeof *(vec).at))                 \
         : (void)0)

/* The value is computed before the array can move, so it may be read from the array. */
#define EBB_PUSH(vec, ...)                                                                         \
    do {                                                                                           \
        __typeof__(*(vec).at) pushed_item = __VA_ARGS__;                                           \
        EBB_RESERVE(vec, (vec).count + 1);                                                         \
        (vec).at[(vec).count++] = pushed_item;                                                     \
    } while (0)

/* Visits each element by pointer. The array must not grow meanwhile. */
#define EBB_EACH(item, vec)                                                                        \
    for (__typeof__(*(vec).at) *(item) = (vec).at; (item) && (item) != (vec).at + (vec).count;     \
         (item)++)

#define EBB_SORT(vec, compare)                                                                     \
    ((vec).count > 1 ? qsort((vec).at, (vec).count, sizeof *(vec).at, compare) : (void)0)

#define EBB_LENGTH(array) (sizeof(array) / sizeof *(array))

#endif
