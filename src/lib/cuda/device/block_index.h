/* Finds the block that holds an address in a few loads, since every word of every launch's
 * arguments is looked up. It is a radix tree, in which an entry names a block if that block covers
 * its whole range. Blocks are aligned to 256 bytes. A zeroed index is empty. */
#ifndef EBB_LIB_CUDA_DEVICE_BLOCK_INDEX_H
#define EBB_LIB_CUDA_DEVICE_BLOCK_INDEX_H

#include "base/alloc.h"
#include "base/numbers.h"

#include <stdbool.h>

enum { EBB_BLOCK_INDEX_BITS = 7, EBB_BLOCK_INDEX_LEAF_SHIFT = 8, EBB_BLOCK_INDEX_ROOT_SHIFT = 29 };
#define EBB_BLOCK_INDEX_CHILD UINT32_C(0x80000000)

typedef struct {
    uint32_t
        entries[1 << EBB_BLOCK_INDEX_BITS]; /* 0, a block, or a node with EBB_BLOCK_INDEX_CHILD */
} ebb_block_index_node;

typedef struct {
    uint64_t lowest, span; /* all blocks so far lie within */
    uint32_t *roots;       /* an entry for each 1 << EBB_BLOCK_INDEX_ROOT_SHIFT bytes of that */
    EBB_VEC(ebb_block_index_node) nodes;
    EBB_VEC(uint32_t) spare;
} ebb_block_index;

/* Assigns the range to a block, numbered from 1; 0 clears it. */
void ebb_block_index_set(ebb_block_index *index, uint64_t address, uint64_t size_bytes,
                         uint32_t block);
void ebb_block_index_free(ebb_block_index *index);

static inline bool ebb_block_index_covers(const ebb_block_index *index, uint64_t address) {
    return address - index->lowest < index->span;
}

/* The block, or 0. Its size counts as rounded up to 256 bytes. */
static inline uint32_t ebb_block_index_find(const ebb_block_index *index, uint64_t address) {
    if (!ebb_block_index_covers(index, address))
        return 0;
    uint32_t entry = index->roots[(address - index->lowest) >> EBB_BLOCK_INDEX_ROOT_SHIFT];
    for (int shift = EBB_BLOCK_INDEX_ROOT_SHIFT; entry & EBB_BLOCK_INDEX_CHILD;) {
        const ebb_block_index_node *node = &index->nodes.at[entry ^ EBB_BLOCK_INDEX_CHILD];
        shift -= EBB_BLOCK_INDEX_BITS;
        entry = node->entries[(address >> shift) % EBB_LENGTH(node->entries)];
    }
    return entry;
}

#endif
