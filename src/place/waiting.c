/* A span is a point (from, to), and a gap is a quadrant. The points lie along a Z-order curve under
 * a binary tree, so that each subtree is a compact patch. A look-up skips those that lie outside
 * the quadrant or hold no better rank, and takes about O(log n) on training traces. */
#include "place/waiting.h"

#include "base/sort.h"

typedef struct {
    uint32_t rank; /* the best below it */
    ebb_span span; /* of that one */
    uint32_t latest_from, earliest_to;
} node;

struct ebb_waiting {
    node *nodes; /* the root is 1 */
    size_t leaves;
    uint32_t *leaf_of_span;
};

static uint64_t spread_bits(uint64_t x) {
    x = (x | x << 16) & UINT64_C(0x0000ffff0000ffff);
    x = (x | x << 8) & UINT64_C(0x00ff00ff00ff00ff);
    x = (x | x << 4) & UINT64_C(0x0f0f0f0f0f0f0f0f);
    x = (x | x << 2) & UINT64_C(0x3333333333333333);
    return (x | x << 1) & UINT64_C(0x5555555555555555);
}

static node leaf(ebb_span span, uint32_t rank) {
    return rank == EBB_NONE ? (node){rank, span, 0, UINT32_MAX}
                            : (node){rank, span, span.from, span.to};
}

static node join(const node *a, const node *b) {
    const node *better = a->rank < b->rank ? a : b;
    return (node){better->rank, better->span, EBB_MAX(a->latest_from, b->latest_from),
                  EBB_MIN(a->earliest_to, b->earliest_to)};
}

ebb_waiting *ebb_waiting_new(const ebb_packing *packing, const uint32_t *ranks) {
    size_t count = packing->spans.count;
    const ebb_span *spans = packing->spans.at;
    ebb_keyed *curve = EBB_NEW(ebb_keyed, count);
    for (uint32_t i = 0; i < count; i++)
        curve[i] = (ebb_keyed){spread_bits(spans[i].from) << 1 | spread_bits(spans[i].to), i};
    ebb_sort_keyed(curve, count);
    ebb_waiting *w = EBB_NEW(ebb_waiting, 1);
    *w = (ebb_waiting){EBB_NEW(node, 2 * count + 2), count, EBB_NEW(uint32_t, count)};
    w->nodes[1].rank = EBB_NONE;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t span = curve[i].index;
        w->leaf_of_span[span] = i;
        w->nodes[count + i] = leaf(spans[span], ranks[span]);
    }
    free(curve);
    for (size_t i = count; i-- > 1;)
        w->nodes[i] = join(&w->nodes[2 * i], &w->nodes[2 * i + 1]);
    return w;
}

void ebb_waiting_free(ebb_waiting *w) {
    free(w->nodes);
    free(w->leaf_of_span);
    free(w);
}

void ebb_waiting_set(ebb_waiting *w, uint32_t span, uint32_t rank) {
    size_t index = w->leaves + w->leaf_of_span[span];
    w->nodes[index] = leaf(w->nodes[index].span, rank);
    for (index /= 2; index; index /= 2) {
        node *old = &w->nodes[index], now = join(&w->nodes[2 * index], &w->nodes[2 * index + 1]);
        if (now.rank == old->rank && now.latest_from == old->latest_from &&
            now.earliest_to == old->earliest_to)
            return;
        *old = now;
    }
}

uint32_t ebb_waiting_best(const ebb_waiting *w, ebb_span gap) {
    size_t stack[64] = {1}, depth = 1;
    uint32_t best = EBB_NONE;
    while (depth) {
        size_t index = stack[--depth];
        const node *n = &w->nodes[index];
        if (n->rank >= best || n->latest_from < gap.from || n->earliest_to > gap.to)
            continue;
        if (n->span.from >= gap.from && n->span.to <= gap.to) {
            best = n->rank;
            continue;
        }
        size_t better = 2 * index + (w->nodes[2 * index + 1].rank == n->rank);
        stack[depth++] = better ^ 1;
        stack[depth++] = better;
    }
    return best;
}
