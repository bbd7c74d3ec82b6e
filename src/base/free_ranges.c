#include "base/free_ranges.h"

#include "base/numbers.h"

#include <assert.h>

static void list(ebb_free_ranges *gaps, uint64_t offset, uint64_t size) {
    if (!size)
        return;
    ebb_tree_insert(&gaps->by_offset, (ebb_pair){offset, size});
    ebb_tree_insert(&gaps->by_size, (ebb_pair){size, offset});
}

static void unlist(ebb_free_ranges *gaps, uint64_t offset, uint64_t size) {
    ebb_tree_remove(&gaps->by_offset, (ebb_pair){offset, size});
    ebb_tree_remove(&gaps->by_size, (ebb_pair){size, offset});
}

void ebb_free_ranges_add(ebb_free_ranges *gaps, uint64_t offset, uint64_t size) {
    ebb_pair near;
    if (ebb_tree_ceiling(&gaps->by_offset, (ebb_pair){offset, 0}, &near) &&
        near.first == offset + size) {
        unlist(gaps, near.first, near.second);
        size += near.second;
    }
    if (ebb_tree_floor(&gaps->by_offset, (ebb_pair){offset, 0}, &near) &&
        near.first + near.second == offset) {
        unlist(gaps, near.first, near.second);
        offset = near.first;
        size += near.second;
    }
    list(gaps, offset, size);
}

void ebb_free_ranges_take_at(ebb_free_ranges *gaps, uint64_t offset, uint64_t size) {
    ebb_pair gap = {0};
    ebb_tree_floor(&gaps->by_offset, (ebb_pair){offset, UINT64_MAX}, &gap);
    assert(offset + size <= gap.first + gap.second);
    unlist(gaps, gap.first, gap.second);
    list(gaps, gap.first, offset - gap.first);
    list(gaps, offset + size, gap.first + gap.second - offset - size);
}

bool ebb_free_ranges_take_best_fit(ebb_free_ranges *gaps, uint64_t size, uint64_t alignment,
                                   uint64_t *offset) {
    ebb_pair gap;
    for (ebb_pair from = {size, 0}; ebb_tree_ceiling(&gaps->by_size, from, &gap);
         from = (ebb_pair){gap.first, gap.second + 1}) {
        *offset = ebb_round_up(gap.second, alignment);
        if (*offset + size <= gap.second + gap.first) {
            ebb_free_ranges_take_at(gaps, *offset, size);
            return true;
        }
    }
    return false;
}

void ebb_free_ranges_destroy(ebb_free_ranges *gaps) {
    ebb_tree_free(&gaps->by_offset);
    ebb_tree_free(&gaps->by_size);
}
