/* Sorting by an integer key in linear time, for lists too long for qsort. */
#ifndef EBB_BASE_RADIX_SORT_H
#define EBB_BASE_RADIX_SORT_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t key;
    uint32_t index; /* of whatever the key stands for */
} __attribute__((packed, aligned(4))) ebb_keyed;

/* By rising key. Ties keep their order, so several keys are sorted by from the last to the first.
 */
void ebb_sort_keyed(ebb_keyed *list, size_t count);

#endif
