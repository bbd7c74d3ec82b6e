/* The `search` selection strategy: blocks, copy order and placement, chosen together. */
#ifndef EBB_TOOL_EVICT_SEARCH_SEARCH_H
#define EBB_TOOL_EVICT_SEARCH_SEARCH_H

#include "tool/evict/candidate_pool.h"
#include "tool/sim/lower_bounds.h"

typedef struct {
    ebb_link link;
    size_t placer;
    const ebb_bounds *bounds;
    const ebb_goal *goals; /* by rising budget, alike in the rest */
    size_t goal_count;
    /* Sets how much work is done. That is counted and not timed, so a seed gives one result. */
    int64_t time_limit_ns;
} ebb_eviction_search;

/* Returns whether it met every goal. */
bool ebb_search_evictions(const ebb_eviction_search *pursuit, ebb_candidate_pool *trials);

#endif
