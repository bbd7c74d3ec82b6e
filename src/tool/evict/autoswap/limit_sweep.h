/* Runs a published selection strategy. It aims at a load, but neither the placed footprint nor the
 * step time is monotone in the load. So we try a ladder of limits, and refine it round the best. */
#ifndef EBB_TOOL_EVICT_AUTOSWAP_LIMIT_SWEEP_H
#define EBB_TOOL_EVICT_AUTOSWAP_LIMIT_SWEEP_H

#include "tool/evict/autoswap/selector.h"
#include "tool/evict/candidate_pool.h"

typedef struct {
    const ebb_candidate_set *choice; /* only read, so that ladders may be climbed at once */
    const ebb_selector *selector;
    const bool *placers; /* those to place the best with; the trials do not depend on them */
    const ebb_goal *goals;
    size_t goal_count;
} ebb_limit_sweep;

void ebb_sweep_limits(const ebb_limit_sweep *ladder, ebb_candidate_pool *trials);

#endif
