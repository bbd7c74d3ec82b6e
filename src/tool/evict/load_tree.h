/* The load at each op of a cycle, under additions to ranges. Ranges are half-open, no longer than
 * the cycle, and may wrap. Each call is O(log n). */
#ifndef EBB_TOOL_EVICT_LOAD_TREE_H
#define EBB_TOOL_EVICT_LOAD_TREE_H

#include <stdint.h>

typedef struct {
    uint32_t count, leaves;
    int64_t *excess; /* a node's highest value less its parent's; the root's is absolute */
} ebb_load_tree;

ebb_load_tree ebb_load_tree_make(const int64_t *values, uint32_t count);
ebb_load_tree ebb_load_tree_copy(const ebb_load_tree *heights);
void ebb_load_tree_free(ebb_load_tree *heights);

void ebb_load_tree_add(ebb_load_tree *heights, uint32_t from, uint32_t to, int64_t change);

static inline int64_t ebb_load_tree_peak(const ebb_load_tree *heights) {
    return heights->excess[1];
}

/* The first position in the range with a value above the limit, or `to`. */
uint32_t ebb_load_tree_first_above(const ebb_load_tree *heights, uint32_t from, uint32_t to,
                                   int64_t limit);

/* One past the last such position, or `from`. */
uint32_t ebb_load_tree_last_above(const ebb_load_tree *heights, uint32_t from, uint32_t to,
                                  int64_t limit);

#endif
