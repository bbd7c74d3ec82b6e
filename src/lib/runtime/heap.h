/* Addresses for the blocks that no plan places: best fit, tightly packed. Given a script, it knows
 * the persistent blocks at birth and packs them apart, and gives whole pages to those that the
 * plan will swap. It keeps no pages itself. */
#ifndef EBB_LIB_RUNTIME_HEAP_H
#define EBB_LIB_RUNTIME_HEAP_H

#include "base/free_ranges.h"
#include "base/hash_map.h"
#include "protocol/compiled_plan.h"

typedef struct {
    uint64_t offset_bytes, held_bytes, size_bytes; /* a size of 0 marks an unused record */
    uint64_t birth;                                /* rises with each allocation */
    uint32_t ordinal; /* among the allocations of its size, if a survivor has that size */
    uint32_t stray;   /* if asked for on plan and not foreseen, by which worker, from 1 */
    bool anchored;    /* no plan may swap it */
    int thread;       /* that made it; 0 once another worker has used it */
} ebb_heap_block;

typedef struct {
    uint32_t first_survivor, survivor_count; /* in the script's first part */
    uint32_t made;
    bool whole_pages; /* for any part */
} ebb_size_class;

typedef struct {
    const ebb_compiled_plan *script; /* may be NULL */
    uint64_t page_bytes, alignment_bytes;
    uint64_t packed_bytes, kept_bytes; /* at the bottom, for persistent blocks; and those used */
    bool plans_late; /* any script is made after the long-lived blocks, so it cannot place them */
    ebb_free_ranges gaps;
    ebb_tree by_offset; /* (offset, record) */
    EBB_VEC(ebb_heap_block) blocks;
    EBB_VEC(uint32_t) unused;
    EBB_VEC(ebb_size_class) classes;
    ebb_map class_of_size;
} ebb_heap;

void ebb_heap_init(ebb_heap *heap, const ebb_compiled_plan *script, uint64_t reserved_bytes,
                   uint64_t page_bytes, uint64_t alignment_bytes);
void ebb_heap_free(ebb_heap *heap);

/* From now on it goes by this script, or by none. */
void ebb_heap_set_plan(ebb_heap *heap, const ebb_compiled_plan *script);

/* Records are valid until the next is added. NULL if the addresses have run out. */
ebb_heap_block *ebb_heap_alloc(ebb_heap *heap, uint64_t size_bytes, uint64_t birth);

/* The block that holds a byte, or NULL. */
ebb_heap_block *ebb_heap_find(const ebb_heap *heap, uint64_t offset_bytes);

/* Whether the script swaps any block of this size that outlives a step. */
bool ebb_heap_expects_swap(const ebb_heap *heap, uint64_t size_bytes);

/* These add and remove a record, and leave the gaps alone. */
ebb_heap_block *ebb_heap_add(ebb_heap *heap, ebb_heap_block block);
void ebb_heap_remove(ebb_heap *heap, ebb_heap_block *block);

#endif
