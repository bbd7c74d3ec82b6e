/* The greedy placement passes. Each places every item once, preferring those that come early in a
 * given order. */
#ifndef EBB_TOOL_PLACE_GREEDY_PASS_H
#define EBB_TOOL_PLACE_GREEDY_PASS_H

#include "tool/place/place.h"

#include <stdatomic.h>

#define EBB_NO_HEIGHT UINT64_MAX

/* When a pass gives up. Another thread may lower the ceiling meanwhile. */
typedef struct {
    _Atomic uint64_t ceiling_bytes;
    int64_t deadline_ns;
} ebb_cutoff;

static inline bool ebb_is_cut_off(const ebb_cutoff *cutoff, uint64_t height_bytes,
                                  size_t iteration) {
    enum { CLOCK_INTERVAL = 256 }; /* iterations between clock reads */
    return height_bytes > atomic_load_explicit(&cutoff->ceiling_bytes, memory_order_relaxed) ||
           (iteration % CLOCK_INTERVAL == 0 && ebb_now_ns() >= cutoff->deadline_ns);
}

/* Fills in the offsets and returns the height, or EBB_NO_HEIGHT if it was cut off. */
typedef uint64_t ebb_greedy_pass(const ebb_packing *packing, const uint32_t *order,
                                 const ebb_cutoff *cutoff, uint64_t *offsets_bytes);

ebb_greedy_pass ebb_first_fit, ebb_best_fit;
ebb_greedy_pass ebb_skyline_fit; /* every item must have a size and a span */

#endif
