#include "tool/evict/load_tree.h"

#include "base/alloc.h"
#include "base/numbers.h"

#include <stdbool.h>
#include <string.h>

/* Moves what two siblings have in common into their parent. */
static void pull_up(int64_t *excess, size_t parent) {
    int64_t highest = EBB_MAX(excess[2 * parent], excess[2 * parent + 1]);
    excess[2 * parent] -= highest;
    excess[2 * parent + 1] -= highest;
    excess[parent] += highest;
}

ebb_load_tree ebb_load_tree_make(const int64_t *values, uint32_t count) {
    ebb_load_tree tree = {count, 1, NULL};
    while (tree.leaves < count)
        tree.leaves *= 2;
    tree.excess = EBB_NEW(int64_t, 2 * (size_t)tree.leaves);
    memcpy(tree.excess + tree.leaves, values, count * sizeof *values);
    for (size_t parent = tree.leaves - 1; parent; parent--)
        pull_up(tree.excess, parent);
    return tree;
}

ebb_load_tree ebb_load_tree_copy(const ebb_load_tree *tree) {
    ebb_load_tree copy = *tree;
    size_t size = 2 * (size_t)copy.leaves * sizeof *copy.excess;
    copy.excess = memcpy(ebb_calloc(1, size), tree->excess, size);
    return copy;
}

void ebb_load_tree_free(ebb_load_tree *tree) {
    free(tree->excess);
}

static void add_unwrapped(ebb_load_tree *tree, uint32_t from, uint32_t to, int64_t change) {
    if (from >= to)
        return;
    for (uint32_t a = from + tree->leaves, b = to + tree->leaves; a < b; a /= 2, b /= 2) {
        if (a % 2)
            tree->excess[a++] += change;
        if (b % 2)
            tree->excess[--b] += change;
    }
    for (uint32_t a = (from + tree->leaves) / 2, b = (to - 1 + tree->leaves) / 2; a;
         a /= 2, b /= 2) {
        pull_up(tree->excess, a);
        pull_up(tree->excess, b);
    }
}

void ebb_load_tree_add(ebb_load_tree *tree, uint32_t from, uint32_t to, int64_t change) {
    uint32_t step_start = from / tree->count * tree->count;
    add_unwrapped(tree, from - step_start, EBB_MIN(to - step_start, tree->count), change);
    if (to - step_start > tree->count)
        add_unwrapped(tree, 0, to - step_start - tree->count, change);
}

typedef struct {
    const int64_t *excess;
    uint32_t from, to;
    bool last;
} query;

static uint32_t find(const query *q, uint32_t node, uint32_t low, uint32_t width, int64_t limit) {
    limit -= q->excess[node];
    if (limit >= 0 || low >= q->to || low + width <= q->from)
        return EBB_NONE;
    if (width == 1)
        return low;
    uint32_t half = width / 2, side = q->last;
    uint32_t found = find(q, 2 * node + side, low + side * half, half, limit);
    return found != EBB_NONE ? found : find(q, 2 * node + !side, low + !side * half, half, limit);
}

static uint32_t find_wrapping(const ebb_load_tree *tree, uint32_t from, uint32_t to, int64_t limit,
                              bool last) {
    for (uint32_t i = 0; i < 2; i++) {
        uint32_t step_start = (from / tree->count + (i != last)) * tree->count;
        if (to <= step_start)
            continue;
        query q = {tree->excess, EBB_MAX(from, step_start) - step_start,
                   EBB_MIN(to - step_start, tree->count), last};
        uint32_t found = find(&q, 1, 0, tree->leaves, limit);
        if (found != EBB_NONE)
            return step_start + found;
    }
    return EBB_NONE;
}

uint32_t ebb_load_tree_first_above(const ebb_load_tree *tree, uint32_t from, uint32_t to,
                                   int64_t limit) {
    uint32_t found = find_wrapping(tree, from, to, limit, false);
    return found == EBB_NONE ? to : found;
}

uint32_t ebb_load_tree_last_above(const ebb_load_tree *tree, uint32_t from, uint32_t to,
                                  int64_t limit) {
    uint32_t found = find_wrapping(tree, from, to, limit, true);
    return found == EBB_NONE ? from : found + 1;
}
