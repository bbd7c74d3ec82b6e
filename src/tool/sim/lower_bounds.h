/* Lower bounds on the memory footprint and the stall time of any swap plan for a cycle. */
#ifndef EBB_TOOL_SIM_LOWER_BOUNDS_H
#define EBB_TOOL_SIM_LOWER_BOUNDS_H

#include "tool/steps/cycle.h"

/* A footprint is at least bytes - stall * bytes_per_ns. */
typedef struct {
    double bytes, bytes_per_ns;
} ebb_bound_line;

typedef struct {
    ebb_bound_line lines[4];
} ebb_bounds;

/* The bounds hold for plans that stall at most `max_stall_ns` a step, which may be infinite. */
ebb_bounds ebb_bounds_find(const ebb_cycle *cycle, const ebb_link *link, double max_stall_ns);

/* No plan that stalls at most this long is smaller. */
uint64_t ebb_footprint_bound(const ebb_bounds *bounds, double stall_ns);

/* No plan that fits in this stalls less. Infinite if none fits. */
double ebb_stall_bound_ns(const ebb_bounds *bounds, uint64_t budget_bytes);

#endif
