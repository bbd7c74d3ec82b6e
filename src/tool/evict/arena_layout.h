/* From a cycle and its swaps to a packing problem, and from the offsets back to a plan. Blocks that
 * never die or move are stacked at the bottom; the rest are packed above them. */
#ifndef EBB_TOOL_EVICT_ARENA_LAYOUT_H
#define EBB_TOOL_EVICT_ARENA_LAYOUT_H

#include "tool/place/stitch.h"
#include "tool/plan/plan.h"

typedef struct {
    ebb_placement placement; /* the caller's */
    uint64_t footprint_bytes;
} ebb_layout;

static inline bool ebb_is_placed(const ebb_layout *layout) {
    return layout->placement.offsets_bytes;
}

/* Swaps are sorted by ebb_swaps_sort. What the effort calls enough is a footprint. Only the search
 * stitches, and only where there are swaps, so that in other plans no page has two addresses. */
ebb_layout ebb_lay_out(const ebb_cycle *cycle, const ebb_swaps *swaps, const ebb_placer *placer,
                       ebb_effort effort);

/* One pass of stitching, whose ceiling is a footprint. It may leave the layout unplaced. */
ebb_layout ebb_lay_out_once(const ebb_cycle *cycle, const ebb_swaps *swaps, ebb_stitch_pass *pass);

/* A new layout, no larger, that stitches only where it must. */
ebb_layout ebb_layout_unstitched(const ebb_cycle *cycle, const ebb_swaps *swaps,
                                 const ebb_layout *layout);

/* What the widest op needs, however low the arena is. */
uint64_t ebb_layout_least_bytes(const ebb_cycle *cycle);

/* What an arena of this height needs, with a live program's spare pages. */
uint64_t ebb_layout_footprint_bytes(const ebb_cycle *cycle, uint64_t height_bytes);

/* The highest load that could be placed within a footprint. */
uint64_t ebb_layout_height_within(const ebb_cycle *cycle, uint64_t most_bytes);

/* No layout of these swaps has a smaller footprint. */
uint64_t ebb_layout_floor_bytes(const ebb_cycle *cycle, const ebb_swaps *swaps);

/* Fills in the places, extents and footprint of a plan that has its cycle and swaps. */
void ebb_layout_apply(const ebb_layout *layout, ebb_plan *plan);

/* The height of a whole trace, set-up included, packed with nothing swapped. */
uint64_t ebb_whole_trace_bytes(const ebb_trace *trace, const ebb_placer *placer, ebb_effort effort);

#endif
