#include "lib/cuda/device/block_index.h"

#include <wchar.h>

enum { FAN = 1 << EBB_BLOCK_INDEX_BITS };
_Static_assert(sizeof(wchar_t) == sizeof(uint32_t), "wmemset fills entries");

static void set_entries(uint32_t *entries, size_t count, uint32_t value) {
    wmemset((wchar_t *)entries, (wchar_t)value, count);
}

static uint32_t add_node(ebb_block_index *index, uint32_t filling) {
    if (!index->spare.count) {
        EBB_PUSH(index->spare, (uint32_t)index->nodes.count);
        EBB_PUSH(index->nodes, {{0}});
    }
    uint32_t node = index->spare.at[--index->spare.count];
    set_entries(index->nodes.at[node].entries, FAN, filling);
    return node;
}

/* Here and below, each of the node's entries spans 1 << shift bytes. */
static void drop_node(ebb_block_index *index, uint32_t node, int shift) {
    for (int i = 0; shift > EBB_BLOCK_INDEX_LEAF_SHIFT && i < FAN; i++)
        if (index->nodes.at[node].entries[i] & EBB_BLOCK_INDEX_CHILD)
            drop_node(index, index->nodes.at[node].entries[i] ^ EBB_BLOCK_INDEX_CHILD,
                      shift - EBB_BLOCK_INDEX_BITS);
    EBB_PUSH(index->spare, node);
}

/* The range lies within the node. */
static void fill(ebb_block_index *index, uint32_t node, int shift, uint64_t from, uint64_t to,
                 uint32_t block) {
    if (shift == EBB_BLOCK_INDEX_LEAF_SHIFT) {
        set_entries(&index->nodes.at[node].entries[(from >> shift) % FAN], (to - from) >> shift,
                    block);
        return;
    }
    uint64_t mask = (UINT64_C(1) << shift) - 1;
    for (uint64_t next; from < to; from = next) {
        next = EBB_MIN((from | mask) + 1, to);
        size_t place = (from >> shift) % FAN;
        uint32_t entry = index->nodes.at[node].entries[place];
        if (next - from > mask) {
            if (entry & EBB_BLOCK_INDEX_CHILD)
                drop_node(index, entry ^ EBB_BLOCK_INDEX_CHILD, shift - EBB_BLOCK_INDEX_BITS);
            entry = block;
        } else {
            if (!(entry & EBB_BLOCK_INDEX_CHILD))
                entry = add_node(index, entry) | EBB_BLOCK_INDEX_CHILD;
            fill(index, entry ^ EBB_BLOCK_INDEX_CHILD, shift - EBB_BLOCK_INDEX_BITS, from, next,
                 block);
        }
        index->nodes.at[node].entries[place] = entry;
    }
}

static void cover(ebb_block_index *index, uint64_t from, uint64_t to) {
    uint64_t root_bytes = UINT64_C(1) << EBB_BLOCK_INDEX_ROOT_SHIFT;
    if (ebb_block_index_covers(index, from) && ebb_block_index_covers(index, to - 1))
        return;
    if (!index->span)
        index->lowest = from & -root_bytes;
    uint64_t lowest = EBB_MIN(index->lowest, from & -root_bytes);
    uint64_t span = EBB_MAX(index->lowest + index->span, ebb_round_up(to, root_bytes)) - lowest;
    uint32_t *roots = EBB_NEW(uint32_t, span / root_bytes);
    for (uint64_t i = 0; i < index->span / root_bytes; i++)
        roots[(index->lowest - lowest) / root_bytes + i] = index->roots[i];
    free(index->roots);
    index->roots = roots;
    index->lowest = lowest;
    index->span = span;
}

void ebb_block_index_set(ebb_block_index *index, uint64_t address, uint64_t size_bytes,
                         uint32_t block) {
    uint64_t leaf_bytes = UINT64_C(1) << EBB_BLOCK_INDEX_LEAF_SHIFT;
    uint64_t from = address & -leaf_bytes, to = ebb_round_up(address + size_bytes, leaf_bytes);
    cover(index, from, to);
    for (uint64_t next; from < to; from = next) {
        next =
            EBB_MIN(((from >> EBB_BLOCK_INDEX_ROOT_SHIFT) + 1) << EBB_BLOCK_INDEX_ROOT_SHIFT, to);
        uint32_t *root = &index->roots[(from - index->lowest) >> EBB_BLOCK_INDEX_ROOT_SHIFT];
        if (!*root)
            *root = add_node(index, 0) | EBB_BLOCK_INDEX_CHILD;
        fill(index, *root ^ EBB_BLOCK_INDEX_CHILD,
             EBB_BLOCK_INDEX_ROOT_SHIFT - EBB_BLOCK_INDEX_BITS, from, next, block);
    }
}

void ebb_block_index_free(ebb_block_index *index) {
    free(index->roots);
    free(index->nodes.at);
    free(index->spare.at);
    *index = (ebb_block_index){0};
}
