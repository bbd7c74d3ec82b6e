/* Lower bounds on the memory footprint and the added time (stalls and replays) of any plan for a
 * cycle that may rebuild blocks. */
#ifndef EBB_TOOL_SIM_REBUILD_BOUNDS_H
#define EBB_TOOL_SIM_REBUILD_BOUNDS_H

#include "tool/sim/lower_bounds.h"

#define EBB_REBUILD_BOUND_LINES 200

typedef struct {
    size_t count;
    ebb_bound_line lines[EBB_REBUILD_BOUND_LINES];
} ebb_rebuild_bounds;

/* The cycle must have ops, and have been built from a trace. With no link, the bounds are for plans
 * that do not swap. */
void ebb_rebuild_bounds_find(const ebb_cycle *cycle, const ebb_link *link,
                             ebb_rebuild_bounds *bounds);

/* No plan that adds at most this much to a step is smaller. */
uint64_t ebb_rebuild_footprint_bound(const ebb_rebuild_bounds *bounds, double added_ns);

/* No plan that fits in this adds less. Infinite if none fits. */
double ebb_added_time_bound_ns(const ebb_rebuild_bounds *bounds, uint64_t budget_bytes);

#endif
