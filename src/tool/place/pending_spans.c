/* A span is a point (from, to), and a gap is a quadrant. The points are sorted along a Z-order
 * curve under a binary tree of buckets, so that each subtree covers a compact region. A query skips
 * subtrees that lie outside the quadrant or hold no better rank, and takes about O(log n) on
 * training traces. */
#include "tool/place/pending_spans.h"

#include "base/radix_sort.h"

enum {
    BUCKET = 16
}; /* points in a leaf: a scan of them costs less than four levels' cache misses */

typedef struct {
    uint32_t rank;
    ebb_span span;
} point;

typedef struct {
    point best;
    uint32_t latest_from, earliest_to;
} span_node;

struct ebb_pending_spans {
    const ebb_span *spans;
    point *points;
    uint32_t *point_of_span;
    span_node *nodes; /* the root is 1 */
    size_t leaves;
};

static uint64_t spread_bits(uint64_t x) {
    x = (x | x << 16) & UINT64_C(0x0000ffff0000ffff);
    x = (x | x << 8) & UINT64_C(0x00ff00ff00ff00ff);
    x = (x | x << 4) & UINT64_C(0x0f0f0f0f0f0f0f0f);
    x = (x | x << 2) & UINT64_C(0x3333333333333333);
    return (x | x << 1) & UINT64_C(0x5555555555555555);
}

static bool lies_within(ebb_span span, ebb_span gap) {
    return (span.from >= gap.from) & (span.to <= gap.to);
}

static span_node summarize_bucket(const point *points) {
    uint32_t latest_from = 0, earliest_to = UINT32_MAX;
    uint64_t best = UINT64_MAX;
    for (uint32_t i = 0; i < BUCKET; i++) {
        latest_from = EBB_MAX(latest_from, points[i].span.from);
        earliest_to = EBB_MIN(earliest_to, points[i].span.to);
        best = EBB_MIN(best, (uint64_t)points[i].rank * BUCKET + i);
    }
    return (span_node){points[best % BUCKET], latest_from, earliest_to};
}

static span_node summarize(const ebb_pending_spans *pending, size_t index) {
    if (index >= pending->leaves)
        return summarize_bucket(pending->points + (index - pending->leaves) * BUCKET);
    const span_node *a = &pending->nodes[2 * index], *b = a + 1;
    return (span_node){a[b->best.rank < a->best.rank].best, EBB_MAX(a->latest_from, b->latest_from),
                       EBB_MIN(a->earliest_to, b->earliest_to)};
}

/* A span that is not pending lies within no gap, and does not widen its subtree's bounds. */
static point make_point(const ebb_span *span, uint32_t rank) {
    return (point){rank, rank == EBB_NONE ? (ebb_span){0, UINT32_MAX} : *span};
}

ebb_pending_spans *ebb_pending_spans_new(const ebb_packing *packing, const uint32_t *ranks) {
    size_t count = packing->spans.count, leaves = count / BUCKET + 1;
    const ebb_span *spans = packing->spans.at;
    ebb_keyed *curve = EBB_NEW(ebb_keyed, count);
    for (uint32_t i = 0; i < count; i++)
        curve[i] = (ebb_keyed){spread_bits(spans[i].from) << 1 | spread_bits(spans[i].to), i};
    ebb_sort_keyed(curve, count);
    ebb_pending_spans *pending = EBB_NEW(ebb_pending_spans, 1);
    *pending = (ebb_pending_spans){spans, EBB_NEW(point, leaves * BUCKET), EBB_NEW(uint32_t, count),
                                   EBB_NEW(span_node, 2 * leaves), leaves};
    for (uint32_t i = 0; i < count; i++) {
        pending->point_of_span[curve[i].index] = i;
        pending->points[i] = make_point(&spans[curve[i].index], ranks[curve[i].index]);
    }
    free(curve);
    for (size_t i = count; i < leaves * BUCKET; i++)
        pending->points[i] = make_point(NULL, EBB_NONE);
    for (size_t i = 2 * leaves; --i;)
        pending->nodes[i] = summarize(pending, i);
    return pending;
}

void ebb_pending_spans_free(ebb_pending_spans *pending) {
    free(pending->points);
    free(pending->point_of_span);
    free(pending->nodes);
    free(pending);
}

void ebb_pending_spans_set(ebb_pending_spans *pending, uint32_t span, uint32_t rank) {
    size_t at = pending->point_of_span[span];
    pending->points[at] = make_point(&pending->spans[span], rank);
    for (size_t index = pending->leaves + at / BUCKET; index; index /= 2) {
        span_node *old = &pending->nodes[index], now = summarize(pending, index);
        if (now.best.rank == old->best.rank && now.latest_from == old->latest_from &&
            now.earliest_to == old->earliest_to)
            return;
        *old = now;
    }
}

static uint32_t best_in_bucket(const point *points, ebb_span gap, uint32_t best) {
    for (uint32_t i = 0; i < BUCKET; i++) {
        uint32_t rank = points[i].rank | -(uint32_t)!lies_within(points[i].span, gap);
        best = EBB_MIN(best, rank);
    }
    return best;
}

static bool may_hold(const span_node *n, ebb_span gap, uint32_t best) {
    return (n->best.rank < best) & (n->latest_from >= gap.from) & (n->earliest_to <= gap.to);
}

uint32_t ebb_pending_spans_best(const ebb_pending_spans *pending, ebb_span gap) {
    size_t stack[40], depth = 1;
    stack[0] = 1;
    uint32_t best = EBB_NONE;
    while (depth) {
        size_t index = stack[--depth];
        const span_node *n = &pending->nodes[index];
        if (n->best.rank >= best)
            continue;
        if (lies_within(n->best.span, gap)) {
            best = n->best.rank;
        } else if (index >= pending->leaves) {
            best = best_in_bucket(pending->points + (index - pending->leaves) * BUCKET, gap, best);
        } else {
            size_t better = 2 * index + (pending->nodes[2 * index + 1].best.rank == n->best.rank);
            stack[depth] = better ^ 1;
            depth += may_hold(&pending->nodes[better ^ 1], gap, best);
            stack[depth] = better;
            depth += may_hold(&pending->nodes[better], gap, best);
        }
    }
    return best;
}
