/* Which block holds an address, in a few loads: every word of every launch's arguments is looked
 * up. A radix tree, whose entries name a block as soon as it covers their whole range. Blocks begin
 * on multiples of 256 bytes. All zeros is empty. */
#ifndef EBB_CUDA_INDEX_H
#define EBB_CUDA_INDEX_H

#include "base/map.h"
#include "base/memory.h"

enum { EBB_INDEX_BITS = 7, EBB_INDEX_LEAF_SHIFT = 8, EBB_INDEX_ROOT_SHIFT = 29 };
#define EBB_INDEX_CHILD UINT32_C(0x80000000)

typedef struct {
    uint32_t entries[1 << EBB_INDEX_BITS]; /* 0, a block, or a node with EBB_INDEX_CHILD */
} ebb_index_node;

typedef struct {
    uint64_t lowest, span; /* all blocks so far lie within */
    ebb_map roots;
    EBB_VEC(ebb_index_node) nodes;
    EBB_VEC(uint32_t) spare;
} ebb_index;

/* Gives the range to a block, numbered from 1; or with 0, to none. */
void ebb_index_set(ebb_index *index, uint64_t address, uint64_t size_bytes, uint32_t block);
void ebb_index_free(ebb_index *index);

/* The block, or 0. Its size counts as rounded up to 256 bytes. */
static inline uint32_t ebb_index_find(const ebb_index *index, uint64_t address) {
    if (address - index->lowest >= index->span)
        return 0;
    uint32_t root = ebb_map_get(&index->roots, address >> EBB_INDEX_ROOT_SHIFT);
    uint32_t entry = root == EBB_NONE ? 0 : root | EBB_INDEX_CHILD;
    for (int shift = EBB_INDEX_ROOT_SHIFT; entry & EBB_INDEX_CHILD;) {
        shift -= EBB_INDEX_BITS;
        entry = index->nodes.at[entry ^ EBB_INDEX_CHILD]
                    .entries[(address >> shift) & ((1 << EBB_INDEX_BITS) - 1)];
    }
    return entry;
}

#endif
