/* A segment tree of the load (resident bytes) at each op of a step, with range addition and
 * threshold search. Ranges are half-open, at most one step long, and may wrap around its end. Each
 * update or search is O(log n). */
#ifndef EBB_TOOL_EVICT_LOAD_TREE_H
#define EBB_TOOL_EVICT_LOAD_TREE_H

#include <stdint.h>

typedef struct {
    uint32_t count, leaves;
    int64_t *excess; /* a node's maximum minus its parent's; the root's is absolute */
} ebb_load_tree;

ebb_load_tree ebb_load_tree_make(const int64_t *values, uint32_t count);
ebb_load_tree ebb_load_tree_copy(const ebb_load_tree *tree);
void ebb_load_tree_free(ebb_load_tree *tree);

void ebb_load_tree_add(ebb_load_tree *tree, uint32_t from, uint32_t to, int64_t change);

static inline int64_t ebb_load_tree_peak(const ebb_load_tree *tree) {
    return tree->excess[1];
}

/* The first position in the range with a value above the limit, or `to`. */
uint32_t ebb_load_tree_first_above(const ebb_load_tree *tree, uint32_t from, uint32_t to,
                                   int64_t limit);

/* One past the last such position, or `from`. */
uint32_t ebb_load_tree_last_above(const ebb_load_tree *tree, uint32_t from, uint32_t to,
                                  int64_t limit);

#endif
