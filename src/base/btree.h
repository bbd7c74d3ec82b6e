/* An ordered set of pairs of integers (a B+ tree). All zeros is empty. */
#ifndef EBB_BASE_BTREE_H
#define EBB_BASE_BTREE_H

#include "base/alloc.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t first, second;
} ebb_pair;

typedef struct {
    EBB_VEC(struct ebb_tree_node) nodes; /* 0 stands for none */
    uint32_t root, free_list;
    uint32_t height; /* levels above the leaves */
} ebb_tree;

void ebb_tree_insert(ebb_tree *tree, ebb_pair pair); /* which must be absent */
void ebb_tree_remove(ebb_tree *tree, ebb_pair pair); /* which must be present */

/* The least pair not below the bound, and the greatest not above it. False if there is none. */
bool ebb_tree_ceiling(const ebb_tree *tree, ebb_pair bound, ebb_pair *found);
bool ebb_tree_floor(const ebb_tree *tree, ebb_pair bound, ebb_pair *found);

void ebb_tree_free(ebb_tree *tree);

#endif
