/* A radix sort by integer key, for lists too long for qsort. */
#ifndef EBB_BASE_RADIX_SORT_H
#define EBB_BASE_RADIX_SORT_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t key;
    uint32_t index; /* of whatever the key stands for */
} __attribute__((packed, aligned(4))) ebb_keyed;

/* Ascending and stable. To sort by several keys, sort by the least significant first.
 */
void ebb_sort_keyed(ebb_keyed *list, size_t count);

#endif
