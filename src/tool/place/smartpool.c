/* SmartPool (Zhang et al., arXiv 1903.06631): one pass of best fit or first fit, by falling size.
 * About O(n log n) on training traces. */
#include "tool/place/greedy_pass.h"
#include "tool/place/item_order.h"

static uint64_t place(const ebb_packing *packing, ebb_greedy_pass *pass, uint64_t *offsets_bytes) {
    uint32_t *order = ebb_order_items(packing, "Z");
    uint64_t height_bytes =
        pass(packing, order, &(ebb_cutoff){EBB_NO_HEIGHT, INT64_MAX}, offsets_bytes);
    free(order);
    return height_bytes;
}

static uint64_t place_best(const ebb_packing *packing, const ebb_effort *effort,
                           uint64_t *offsets_bytes) {
    (void)effort;
    return place(packing, ebb_best_fit, offsets_bytes);
}

static uint64_t place_first(const ebb_packing *packing, const ebb_effort *effort,
                            uint64_t *offsets_bytes) {
    (void)effort;
    return place(packing, ebb_first_fit, offsets_bytes);
}

const ebb_placer ebb_placer_smartpool = {"smartpool", place_best};
const ebb_placer ebb_placer_smartpool_first_fit = {"smartpool-first-fit", place_first};
