/* From a cycle and its swaps to a packing problem, and from the offsets back to a plan. Blocks that
 * never die or move are stacked at the bottom; the rest are packed above them. */
#ifndef EBB_PLANNER_LAYOUT_H
#define EBB_PLANNER_LAYOUT_H

#include "place/place.h"
#include "plan/plan.h"

typedef struct {
    uint64_t *offsets_bytes; /* the caller's; NULL until placed */
    uint64_t footprint_bytes;
} ebb_layout;

/* Swaps are sorted by ebb_swaps_sort. */
ebb_layout ebb_lay_out(const ebb_cycle *cycle, const ebb_swaps *swaps, const ebb_placer *placer,
                       ebb_effort effort);

/* No layout of these swaps has a smaller footprint. */
uint64_t ebb_layout_floor_bytes(const ebb_cycle *cycle, const ebb_swaps *swaps);

/* Fills in the places, extents and footprint of a plan that has its cycle and swaps. */
void ebb_layout_apply(const ebb_layout *layout, ebb_plan *plan);

/* The height of a whole trace, set-up included, packed with nothing swapped. */
uint64_t ebb_whole_trace_bytes(const ebb_trace *trace, const ebb_placer *placer, ebb_effort effort);

#endif
