/* The first-fit and best-fit passes. Each item in order goes at the bottom of a gap among the
 * placed items that overlap it in time: the lowest gap that fits, or the smallest. About O(n log n)
 * on training traces.
 *
 * Best fit looks at every gap, which is quadratic when tens of thousands of items are present at
 * once. After EXACT_GAPS in all, each item takes the best of its lowest FEW_GAPS. */
#include "tool/place/greedy_pass.h"
#include "tool/place/occupancy.h"

enum { EXACT_GAPS = 10000000, FEW_GAPS = 8 };

static uint64_t choose_gap(ebb_occupancy *occupancy, const ebb_pack_item *item, bool best_fit,
                           uint64_t *gaps_seen) {
    uint64_t top;
    ebb_occupancy_begin_scan(occupancy, item);
    uint64_t best = ebb_occupancy_next_gap(occupancy, &top), best_bytes = top - best;
    uint64_t most = !best_fit ? 1 : *gaps_seen < EXACT_GAPS ? UINT64_MAX : FEW_GAPS;
    for (uint64_t seen = 1; seen < most && top != UINT64_MAX && best_bytes > item->size_bytes;
         seen++, ++*gaps_seen) {
        uint64_t bottom = ebb_occupancy_next_gap(occupancy, &top);
        if (top - bottom < best_bytes) {
            best = bottom;
            best_bytes = top - bottom;
        }
    }
    return best;
}

static uint64_t fit(const ebb_packing *packing, const uint32_t *order, const ebb_cutoff *cutoff,
                    uint64_t *offsets_bytes, bool best_fit) {
    ebb_occupancy *occupancy = ebb_occupancy_new(packing);
    uint64_t height_bytes = 0, gaps_seen = 0;
    for (size_t iteration = 0; iteration < packing->items.count; iteration++) {
        if (ebb_is_cut_off(cutoff, height_bytes, iteration)) {
            height_bytes = EBB_NO_HEIGHT;
            break;
        }
        const ebb_pack_item *item = &packing->items.at[order[iteration]];
        uint64_t offset_bytes =
            item->size_bytes ? choose_gap(occupancy, item, best_fit, &gaps_seen) : 0;
        ebb_occupancy_take(occupancy, item, offset_bytes);
        offsets_bytes[order[iteration]] = offset_bytes;
        height_bytes = EBB_MAX(height_bytes, offset_bytes + item->size_bytes);
    }
    ebb_occupancy_free(occupancy);
    return height_bytes;
}

uint64_t ebb_first_fit(const ebb_packing *packing, const uint32_t *order, const ebb_cutoff *cutoff,
                       uint64_t *offsets_bytes) {
    return fit(packing, order, cutoff, offsets_bytes, false);
}

uint64_t ebb_best_fit(const ebb_packing *packing, const uint32_t *order, const ebb_cutoff *cutoff,
                      uint64_t *offsets_bytes) {
    return fit(packing, order, cutoff, offsets_bytes, true);
}
