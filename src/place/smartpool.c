/* SmartPool (Zhang et al., arXiv 1903.06631): take items by falling size, and put each at the
 * bottom of a gap among those already placed that are present with it: the smallest gap that fits,
 * or the lowest. About O(n log n) on training traces.
 *
 * Best fit looks at every gap, which is quadratic when tens of thousands of items are present at
 * once. After EXACT_GAPS in all, each item takes the best of its lowest FEW_GAPS. */
#include "place/occupancy.h"

enum { EXACT_GAPS = 10000000, FEW_GAPS = 8 };

typedef struct {
    uint64_t size_bytes;
    size_t index;
} turn;

static int by_falling_size(const void *left, const void *right) {
    const turn *a = left, *b = right;
    EBB_ORDER_BY(b->size_bytes, a->size_bytes);
    return EBB_COMPARE(a->index, b->index);
}

static uint64_t choose_gap(ebb_occupancy *occupancy, const ebb_item *item, bool best_fit,
                           uint64_t *gaps_seen) {
    uint64_t top;
    ebb_occupancy_look(occupancy, item);
    uint64_t best = ebb_occupancy_next(occupancy, &top), best_bytes = top - best;
    uint64_t most = !best_fit ? 1 : *gaps_seen < EXACT_GAPS ? UINT64_MAX : FEW_GAPS;
    for (uint64_t seen = 1; seen < most && top != UINT64_MAX && best_bytes > item->size_bytes;
         seen++, ++*gaps_seen) {
        uint64_t bottom = ebb_occupancy_next(occupancy, &top);
        if (top - bottom < best_bytes) {
            best = bottom;
            best_bytes = top - bottom;
        }
    }
    return best;
}

static uint64_t place(const ebb_packing *packing, uint64_t *offsets_bytes, bool best_fit) {
    EBB_VEC(turn) order = {0};
    for (size_t i = 0; i < packing->items.count; i++)
        EBB_PUSH(order, {packing->items.at[i].size_bytes, i});
    EBB_SORT(order, by_falling_size);
    ebb_occupancy *occupancy = ebb_occupancy_new(packing);
    uint64_t height_bytes = 0, gaps_seen = 0;
    EBB_EACH (next, order) {
        const ebb_item *item = &packing->items.at[next->index];
        uint64_t offset_bytes =
            item->size_bytes ? choose_gap(occupancy, item, best_fit, &gaps_seen) : 0;
        ebb_occupancy_take(occupancy, item, offset_bytes);
        offsets_bytes[next->index] = offset_bytes;
        height_bytes = EBB_MAX(height_bytes, offset_bytes + item->size_bytes);
    }
    ebb_occupancy_free(occupancy);
    free(order.at);
    return height_bytes;
}

static uint64_t place_best(const ebb_packing *packing, const ebb_effort *effort,
                           uint64_t *offsets_bytes) {
    (void)effort;
    return place(packing, offsets_bytes, true);
}

static uint64_t place_first(const ebb_packing *packing, const ebb_effort *effort,
                            uint64_t *offsets_bytes) {
    (void)effort;
    return place(packing, offsets_bytes, false);
}

const ebb_placer ebb_placer_smartpool = {"smartpool", place_best};
const ebb_placer ebb_placer_smartpool_first_fit = {"smartpool-first-fit", place_first};
