#include "base/free_ranges.h"

#include "base/numbers.h"

#include <assert.h>

static void insert_range(ebb_free_ranges *ranges, uint64_t offset, uint64_t size) {
    if (!size)
        return;
    ebb_tree_insert(&ranges->by_offset, (ebb_pair){offset, size});
    ebb_tree_insert(&ranges->by_size, (ebb_pair){size, offset});
}

static void remove_range(ebb_free_ranges *ranges, uint64_t offset, uint64_t size) {
    ebb_tree_remove(&ranges->by_offset, (ebb_pair){offset, size});
    ebb_tree_remove(&ranges->by_size, (ebb_pair){size, offset});
}

void ebb_free_ranges_add(ebb_free_ranges *ranges, uint64_t offset, uint64_t size) {
    ebb_pair neighbour;
    if (ebb_tree_ceiling(&ranges->by_offset, (ebb_pair){offset, 0}, &neighbour) &&
        neighbour.first == offset + size) {
        remove_range(ranges, neighbour.first, neighbour.second);
        size += neighbour.second;
    }
    if (ebb_tree_floor(&ranges->by_offset, (ebb_pair){offset, 0}, &neighbour) &&
        neighbour.first + neighbour.second == offset) {
        remove_range(ranges, neighbour.first, neighbour.second);
        offset = neighbour.first;
        size += neighbour.second;
    }
    insert_range(ranges, offset, size);
}

void ebb_free_ranges_take_at(ebb_free_ranges *ranges, uint64_t offset, uint64_t size) {
    ebb_pair range = {0};
    ebb_tree_floor(&ranges->by_offset, (ebb_pair){offset, UINT64_MAX}, &range);
    assert(offset + size <= range.first + range.second);
    remove_range(ranges, range.first, range.second);
    insert_range(ranges, range.first, offset - range.first);
    insert_range(ranges, offset + size, range.first + range.second - offset - size);
}

bool ebb_free_ranges_take_best_fit(ebb_free_ranges *ranges, uint64_t size, uint64_t alignment,
                                   uint64_t *offset) {
    ebb_pair range;
    for (ebb_pair from = {size, 0}; ebb_tree_ceiling(&ranges->by_size, from, &range);
         from = (ebb_pair){range.first, range.second + 1}) {
        *offset = ebb_round_up(range.second, alignment);
        if (*offset + size <= range.second + range.first) {
            ebb_free_ranges_take_at(ranges, *offset, size);
            return true;
        }
    }
    return false;
}

void ebb_free_ranges_destroy(ebb_free_ranges *ranges) {
    ebb_tree_free(&ranges->by_offset);
    ebb_tree_free(&ranges->by_size);
}
