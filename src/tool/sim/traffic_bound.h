/* A lower bound on the footprint, from the bytes that must be copied in each step to keep the load
 * within it. */
#ifndef EBB_TOOL_SIM_TRAFFIC_BOUND_H
#define EBB_TOOL_SIM_TRAFFIC_BOUND_H

#include "tool/steps/cycle.h"

typedef struct {
    ebb_op_interval ops; /* before is EBB_NONE for a block that is never used */
    uint64_t size_bytes;
} ebb_idle_block;

/* Returns a footprint, at least `known_bytes`, below which more than `max_bytes` would have to be
 * copied in each direction. `loads` is by op. */
double ebb_traffic_bound(const int64_t *loads, uint32_t op_count, const ebb_idle_block *intervals,
                         size_t interval_count, double max_bytes, double known_bytes);

#endif
