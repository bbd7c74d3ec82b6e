#include "base/tree.h"

#include "base/numbers.h"

#include <assert.h>

static int compare(ebb_pair a, ebb_pair b) {
    EBB_ORDER_BY(a.first, b.first);
    return EBB_COMPARE(a.second, b.second);
}

/* A node's priority is the hash of its index. */
static bool outranks(uint32_t a, uint32_t b) {
    return ebb_mix(a) > ebb_mix(b);
}

void ebb_tree_insert(ebb_tree *tree, ebb_pair pair) {
    uint32_t fresh = tree->spare;
    if (fresh) {
        tree->spare = tree->nodes.at[fresh].child[0];
    } else {
        fresh = (uint32_t)EBB_MAX(tree->nodes.count, 1);
        EBB_RESERVE(tree->nodes, (size_t)fresh + 1);
        tree->nodes.count = (size_t)fresh + 1;
    }
    ebb_tree_node *nodes = tree->nodes.at;
    uint32_t *link = &tree->root;
    while (*link && outranks(*link, fresh))
        link = &nodes[*link].child[compare(pair, nodes[*link].pair) > 0];

    /* Split what hung here between the new node's two sides. */
    uint32_t rest = *link, *ends[2] = {&nodes[fresh].child[0], &nodes[fresh].child[1]};
    while (rest) {
        int side = compare(nodes[rest].pair, pair) > 0;
        *ends[side] = rest;
        ends[side] = &nodes[rest].child[!side];
        rest = *ends[side];
    }
    *ends[0] = *ends[1] = 0;
    nodes[fresh].pair = pair;
    *link = fresh;
}

void ebb_tree_remove(ebb_tree *tree, ebb_pair pair) {
    ebb_tree_node *nodes = tree->nodes.at;
    uint32_t *link = &tree->root;
    for (int order; *link && (order = compare(pair, nodes[*link].pair)) != 0;)
        link = &nodes[*link].child[order > 0];
    uint32_t gone = *link;
    assert(gone);
    uint32_t sides[2] = {nodes[gone].child[0], nodes[gone].child[1]};
    while (sides[0] && sides[1]) {
        int side = outranks(sides[1], sides[0]);
        *link = sides[side];
        link = &nodes[sides[side]].child[!side];
        sides[side] = *link;
    }
    *link = sides[0] | sides[1];
    nodes[gone].child[0] = tree->spare;
    tree->spare = gone;
}

static bool nearest(const ebb_tree *tree, ebb_pair bound, int sign, ebb_pair *found) {
    bool any = false;
    for (uint32_t at = tree->root; at;) {
        const ebb_tree_node *node = &tree->nodes.at[at];
        bool eligible = compare(node->pair, bound) * sign >= 0;
        if (eligible) {
            *found = node->pair;
            any = true;
        }
        at = node->child[eligible == (sign < 0)];
    }
    return any;
}

bool ebb_tree_ceiling(const ebb_tree *tree, ebb_pair bound, ebb_pair *found) {
    return nearest(tree, bound, 1, found);
}

bool ebb_tree_floor(const ebb_tree *tree, ebb_pair bound, ebb_pair *found) {
    return nearest(tree, bound, -1, found);
}

void ebb_tree_free(ebb_tree *tree) {
    free(tree->nodes.at);
    *tree = (ebb_tree){0};
}
