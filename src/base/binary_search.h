/* A binary search over any sorted sequence. */
#ifndef EBB_BASE_BINARY_SEARCH_H
#define EBB_BASE_BINARY_SEARCH_H

#include <stddef.h>

/* The first index below `count` for which `is_before` is false, or `count` if there is none, as in
 * C++'s std::partition_point. `is_before` is an expression of the variable that `index` names. It
 * must be true up to some index, and false from there on. */
#define EBB_PARTITION_POINT(index, count, is_before)                                               \
    __extension__({                                                                                \
        size_t search_low = 0, search_high = (count);                                              \
        while (search_low < search_high) {                                                         \
            size_t index = (search_low + search_high) / 2;                                         \
            if (is_before)                                                                         \
                search_low = (index) + 1;                                                          \
            else                                                                                   \
                search_high = (index);                                                             \
        }                                                                                          \
        search_low;                                                                                \
    })

#endif
