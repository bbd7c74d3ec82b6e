/* The free list of an address space, with best-fit allocation. It is stored outside the memory that
 * it describes, which may be on a GPU. All zeros is empty. */
#ifndef EBB_BASE_FREE_RANGES_H
#define EBB_BASE_FREE_RANGES_H

#include "base/btree.h"

typedef struct {
    ebb_tree by_offset; /* (offset, size) */
    ebb_tree by_size;   /* (size, offset) */
} ebb_free_ranges;

/* Frees a range, merging it with its neighbours. */
void ebb_free_ranges_add(ebb_free_ranges *ranges, uint64_t offset, uint64_t size);

/* Takes the low end of the smallest range that fits, the lowest among equals. */
bool ebb_free_ranges_take_best_fit(ebb_free_ranges *ranges, uint64_t size, uint64_t alignment,
                                   uint64_t *offset);

/* Takes the given range, which must be free. */
void ebb_free_ranges_take_at(ebb_free_ranges *ranges, uint64_t offset, uint64_t size);

void ebb_free_ranges_destroy(ebb_free_ranges *ranges);

#endif
