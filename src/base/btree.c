/* A node is split when it is full and dropped when it is empty, but never joined with another. The
 * height is still logarithmic in the number of insertions. */
#include "base/btree.h"

#include "base/numbers.h"

#include <assert.h>
#include <string.h>

enum { WIDTH = 32, GROUP = 4, MAX_HEIGHT = 16 };

typedef unsigned __int128 key; /* a pair that compares without a branch */

/* Above the leaves, child i holds nothing below key i or from key i + 1 on, and key 0 is 0. Between
 * calls no node is full, and the keys past its count are all ones. */
typedef struct ebb_tree_node {
    uint32_t count;
    key keys[WIDTH];
    uint32_t children[WIDTH]; /* in a free node, the first links to the next free node */
} tree_node;

typedef struct {
    tree_node *node;
    uint32_t rank; /* how many of its keys are not above the one sought */
} path_entry;

static key key_of(ebb_pair pair) {
    return (key)pair.first << 64 | pair.second;
}

/* Two rounds of independent comparisons take less time than five of bisection. */
static inline uint32_t rank_in(const tree_node *n, key sought) {
    uint32_t rank = 0;
#pragma GCC unroll 8
    for (uint32_t last = GROUP - 1; last < WIDTH - 1; last += GROUP)
        rank += n->keys[last] <= sought;
    const key *group = &n->keys[rank *= GROUP];
#pragma GCC unroll 4
    for (uint32_t i = 0; i < GROUP - 1; i++)
        rank += group[i] <= sought;
    return EBB_MIN(rank, n->count);
}

static void truncate_node(tree_node *n, uint32_t count) {
    memset(n->keys + count, 0xff, (WIDTH - count) * sizeof *n->keys);
    n->count = count;
}

/* The path is listed from the leaf up. */
static void descend(const ebb_tree *tree, key sought, path_entry *path) {
    tree_node *n = &tree->nodes.at[tree->root];
    for (uint32_t level = tree->height;; level--) {
        path[level] = (path_entry){n, rank_in(n, sought)};
        if (!level)
            return;
        n = &tree->nodes.at[n->children[path[level].rank - 1]];
    }
}

/* There must be room for it, so that no node moves. */
static uint32_t new_node(ebb_tree *tree) {
    uint32_t index = tree->free_list;
    if (index) {
        tree->free_list = tree->nodes.at[index].children[0];
    } else {
        index = (uint32_t)EBB_MAX(tree->nodes.count, 1);
        tree->nodes.count = (size_t)index + 1;
    }
    truncate_node(&tree->nodes.at[index], 0);
    return index;
}

static void drop_node(ebb_tree *tree, tree_node *n) {
    n->children[0] = tree->free_list;
    tree->free_list = (uint32_t)(n - tree->nodes.at);
}

/* Copies a node's entries from an index on, to end another node or the same one. */
static void move_tail(tree_node *to, uint32_t to_index, const tree_node *from, uint32_t index,
                      bool leaf) {
    uint32_t count = from->count - index;
    memmove(to->keys + to_index, from->keys + index, count * sizeof *to->keys);
    if (!leaf)
        memmove(to->children + to_index, from->children + index, count * sizeof *to->children);
    to->count = to_index + count;
}

void ebb_tree_insert(ebb_tree *tree, ebb_pair pair) {
    key added = key_of(pair);
    EBB_RESERVE(tree->nodes, tree->nodes.count + tree->height + 2);
    path_entry path[MAX_HEIGHT];
    if (tree->root)
        descend(tree, added, path);
    else
        path[tree->height = 0] = (path_entry){&tree->nodes.at[tree->root = new_node(tree)], 0};
    for (uint32_t level = 0, child = 0; level <= tree->height; level++) {
        tree_node *n = path[level].node;
        uint32_t rank = path[level].rank;
        move_tail(n, rank + 1, n, rank, !level);
        n->keys[rank] = added;
        n->children[rank] = child;
        if (n->count < WIDTH)
            return;
        tree_node *upper = &tree->nodes.at[child = new_node(tree)];
        move_tail(upper, 0, n, WIDTH / 2, !level);
        truncate_node(n, WIDTH / 2);
        added = upper->keys[0];
        upper->keys[0] = level ? 0 : added;
        if (level == tree->height) {
            uint32_t root = new_node(tree);
            tree_node *top = &tree->nodes.at[root];
            top->keys[top->count++] = 0;
            top->children[0] = tree->root;
            path[++tree->height] = (path_entry){&tree->nodes.at[tree->root = root], 1};
        }
    }
}

void ebb_tree_remove(ebb_tree *tree, ebb_pair pair) {
    path_entry path[MAX_HEIGHT];
    assert(tree->root);
    descend(tree, key_of(pair), path);
    assert(path->rank && path->node->keys[path->rank - 1] == key_of(pair));
    for (uint32_t level = 0; level <= tree->height; level++) {
        tree_node *n = path[level].node;
        move_tail(n, path[level].rank - 1, n, path[level].rank, !level);
        n->keys[n->count] = ~(key)0;
        if (level)
            n->keys[0] = 0;
        if (n->count)
            break;
        drop_node(tree, n);
    }
    tree_node *root = &tree->nodes.at[tree->root];
    for (; tree->height && root->count == 1; root = &tree->nodes.at[tree->root], tree->height--) {
        tree->root = root->children[0];
        drop_node(tree, root);
    }
    tree->root = root->count ? tree->root : 0;
}

/* The last pair that is not above the bound, or with `above` the one after it. */
static bool find_neighbour(const ebb_tree *tree, key bound, bool above, ebb_pair *found) {
    if (!tree->root)
        return false;
    path_entry path[MAX_HEIGHT];
    descend(tree, bound, path);
    for (uint32_t level = 0; level <= tree->height; level++) {
        const tree_node *n = path[level].node;
        uint32_t index = above ? path[level].rank : path[level].rank - 1 - (level > 0);
        if (index >= n->count)
            continue;
        for (; level; level--) {
            n = &tree->nodes.at[n->children[index]];
            index = above ? 0 : n->count - 1;
        }
        *found = (ebb_pair){(uint64_t)(n->keys[index] >> 64), (uint64_t)n->keys[index]};
        return true;
    }
    return false;
}

bool ebb_tree_ceiling(const ebb_tree *tree, ebb_pair bound, ebb_pair *found) {
    key least = key_of(bound);
    return least ? find_neighbour(tree, least - 1, true, found)
                 : find_neighbour(tree, 0, false, found) || find_neighbour(tree, 0, true, found);
}

bool ebb_tree_floor(const ebb_tree *tree, ebb_pair bound, ebb_pair *found) {
    return find_neighbour(tree, key_of(bound), false, found);
}

void ebb_tree_free(ebb_tree *tree) {
    free(tree->nodes.at);
    *tree = (ebb_tree){0};
}
