/* Runs one score-based selection strategy over a range of load limits. Neither the placed footprint
 * nor the step time is monotone in the limit, so it tries evenly spaced limits and then refines
 * around the best. */
#ifndef EBB_TOOL_EVICT_AUTOSWAP_LIMIT_SWEEP_H
#define EBB_TOOL_EVICT_AUTOSWAP_LIMIT_SWEEP_H

#include "tool/evict/autoswap/selector.h"
#include "tool/evict/candidate_pool.h"

typedef struct {
    const ebb_candidate_set *set; /* read only, so sweeps can run in parallel */
    const ebb_selector *selector;
    const bool
        *placers; /* which placers to run on the best; the candidates do not depend on this */
    const ebb_goal *goals;
    size_t goal_count;
} ebb_limit_sweep;

void ebb_sweep_limits(const ebb_limit_sweep *sweep, ebb_candidate_pool *pool);

#endif
