/* The entry point of the `search` strategy, which chooses the evictions, the order of their copies
 * and the placement together, by simulated annealing. */
#ifndef EBB_TOOL_EVICT_SEARCH_SEARCH_H
#define EBB_TOOL_EVICT_SEARCH_SEARCH_H

#include "tool/evict/candidate_pool.h"
#include "tool/sim/lower_bounds.h"

typedef struct {
    ebb_link link;
    size_t placer;
    const ebb_bounds *bounds;
    const ebb_goal *goals; /* by increasing budget, and otherwise equal */
    size_t goal_count;
    /* Modelled time on one core. Work is counted and not timed, so a seed gives one result. */
    int64_t work_ns;
} ebb_eviction_search;

/* Adds the plans that it finds to the pool. Returns whether it met every goal. */
bool ebb_search_evictions(const ebb_eviction_search *search, ebb_candidate_pool *pool);

#endif
