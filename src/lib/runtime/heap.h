/* A best-fit address allocator for the blocks that no plan places. Given a plan, it recognizes
 * persistent blocks as they are allocated and packs them together, and gives whole pages to those
 * that the plan will swap. It manages addresses only; the pager provides the memory. */
#ifndef EBB_LIB_RUNTIME_HEAP_H
#define EBB_LIB_RUNTIME_HEAP_H

#include "base/free_ranges.h"
#include "base/hash_map.h"
#include "protocol/compiled_plan.h"

typedef struct {
    uint64_t offset_bytes, held_bytes, size_bytes; /* a size of 0 marks an unused record */
    uint64_t alloc_order;                          /* increases with each allocation */
    uint32_t ordinal;   /* among allocations of its size, if the plan has a live-in of that size */
    uint32_t unplanned; /* if allocated on plan but not in it, 1 + the worker's index */
    bool no_swap;       /* no plan may swap it */
    int thread;         /* that allocated it; 0 once another worker has used it */
} ebb_heap_block;

typedef struct {
    uint32_t first_live_in, live_in_count; /* in the plan's first part */
    uint32_t allocated;
    bool whole_pages; /* in any part */
} ebb_size_class;

typedef struct {
    const ebb_compiled_plan *plan; /* may be NULL */
    uint64_t page_bytes, alignment_bytes;
    uint64_t packed_bytes, packed_used_bytes; /* from the second page, for persistent blocks */
    bool plans_late; /* the plan will be made after the long-lived blocks are allocated */
    ebb_free_ranges gaps;
    ebb_tree by_offset; /* (offset, record) */
    EBB_VEC(ebb_heap_block) blocks;
    EBB_VEC(uint32_t) unused;
    EBB_VEC(ebb_size_class) classes;
    ebb_map class_of_size;
} ebb_heap;

void ebb_heap_init(ebb_heap *heap, const ebb_compiled_plan *plan, uint64_t reserved_bytes,
                   uint64_t page_bytes, uint64_t alignment_bytes);
void ebb_heap_free(ebb_heap *heap);

/* The plan may be NULL. */
void ebb_heap_set_plan(ebb_heap *heap, const ebb_compiled_plan *plan);

/* The result is valid until the next block is added. NULL if no addresses are left. */
ebb_heap_block *ebb_heap_alloc(ebb_heap *heap, uint64_t size_bytes, uint64_t alloc_order,
                               bool whole_pages);

/* The block that holds a byte, or NULL. */
ebb_heap_block *ebb_heap_find(const ebb_heap *heap, uint64_t offset_bytes);

/* Whether the plan swaps any block of this size that outlives a step. */
bool ebb_heap_expects_swap(const ebb_heap *heap, uint64_t size_bytes);

/* These add and remove a record without changing the free ranges. */
ebb_heap_block *ebb_heap_add(ebb_heap *heap, ebb_heap_block block);
void ebb_heap_remove(ebb_heap *heap, ebb_heap_block *block);

#endif
