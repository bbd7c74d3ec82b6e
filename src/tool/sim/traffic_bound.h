/* The least that must cross the link in a step for the load to keep within a limit. */
#ifndef EBB_TOOL_SIM_TRAFFIC_BOUND_H
#define EBB_TOOL_SIM_TRAFFIC_BOUND_H

#include "tool/steps/cycle.h"

typedef struct {
    ebb_op_interval ops; /* before is EBB_NONE for a block that is never used */
    uint64_t size_bytes;
} ebb_idle_block;

/* A footprint, no lower than the given one, below which more than most_bytes would have to go each
 * way. The loads are by op. */
double ebb_traffic_bound(const int64_t *loads, uint32_t op_count, const ebb_idle_block *gaps,
                         size_t gap_count, double most_bytes, double known_bytes);

#endif
