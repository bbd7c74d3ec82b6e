/* Gives every block an address once the swaps are chosen: builds the packing problem, runs a
 * placement strategy, and writes the offsets into a plan. Blocks that are never freed or swapped
 * are stacked at the bottom of the arena, and the rest are packed above them. */
#ifndef EBB_TOOL_EVICT_ARENA_LAYOUT_H
#define EBB_TOOL_EVICT_ARENA_LAYOUT_H

#include "tool/place/stitch.h"
#include "tool/plan/plan.h"

typedef struct {
    ebb_placement placement; /* owned by the caller */
    uint64_t footprint_bytes;
} ebb_layout;

static inline bool ebb_is_placed(const ebb_layout *layout) {
    return layout->placement.offsets_bytes;
}

/* The swaps must be sorted by ebb_swaps_sort. The effort's target is a footprint. Only the `search`
 * placer stitches, and only if there are swaps or drops, so in other plans no page has two
 * addresses. */
ebb_layout ebb_lay_out(const ebb_cycle *cycle, const ebb_swaps *swaps, const ebb_placer *placer,
                       ebb_effort effort);

/* One stitching pass, whose ceiling is a footprint. It may give up and leave the layout
 * unplaced. */
ebb_layout ebb_lay_out_once(const ebb_cycle *cycle, const ebb_swaps *swaps, ebb_stitch_pass *pass);

/* A new layout, no larger, that stitches only where it must. */
ebb_layout ebb_layout_unstitched(const ebb_cycle *cycle, const ebb_swaps *swaps,
                                 const ebb_layout *layout);

/* The memory that the largest single op needs, which no footprint can be below. */
uint64_t ebb_layout_widest_op_bytes(const ebb_cycle *cycle);

/* The footprint of an arena of this height, including a recording's spare pages. */
uint64_t ebb_layout_footprint_bytes(const ebb_cycle *cycle, uint64_t height_bytes);

/* The largest arena height whose footprint is at most max_bytes. */
uint64_t ebb_layout_height_within(const ebb_cycle *cycle, uint64_t max_bytes);

/* A lower bound on the footprint of any layout of these swaps. */
uint64_t ebb_layout_floor_bytes(const ebb_cycle *cycle, const ebb_swaps *swaps);

/* Fills in the places, extents and footprint of a plan that has its cycle and swaps. */
void ebb_layout_apply(const ebb_layout *layout, ebb_plan *plan);

/* The arena height for a whole trace, set-up included, with nothing swapped. */
uint64_t ebb_whole_trace_bytes(const ebb_trace *trace, const ebb_placer *placer, ebb_effort effort);

#endif
