/* The entry point of `--recompute search`, which chooses blocks to drop and rebuild, with or
 * without swaps, and places the result.
 *
 * Rebuilding a byte usually costs far less than stalling for its copy, and a copy that stalls
 * nothing costs little. So the search lets the link take a share of the load, has rebuilds take
 * the rest, lets the swap search schedule the resulting step, and moves the share to where the
 * simulated step is shortest. */
#ifndef EBB_TOOL_EVICT_REBUILD_REBUILD_SEARCH_H
#define EBB_TOOL_EVICT_REBUILD_REBUILD_SEARCH_H

#include "tool/evict/candidate_pool.h"

typedef struct {
    ebb_rebuilds *rebuilds;
    ebb_candidate_plan *plan; /* for the step in `rebuilds`; placed by the search's placer */
} ebb_rebuild_candidate;

/* Set the fields down to the deadline, and zero the rest. All budgets are answered from one list of
 * candidates, so a larger budget never gets a slower plan. */
typedef struct {
    const ebb_cycle *cycle; /* with ops and pages */
    ebb_link link;
    bool swaps; /* may be combined with rebuilds */
    size_t placer;
    const ebb_goal *goals; /* by increasing budget, and otherwise equal */
    size_t goal_count;
    uint64_t host_budget_bytes, seed;
    int64_t work_ns; /* modelled time on one core; counted and not timed */
    int64_t deadline_ns;

    bool timed_out;
    EBB_VEC(ebb_rebuild_candidate) candidates;
} ebb_rebuild_search;

void ebb_search_rebuilds(ebb_rebuild_search *search);
void ebb_rebuild_search_free(ebb_rebuild_search *search);

/* The best candidate for the goal, among those that swap or those that do not. If none meets the
 * budget, the smallest that is fast enough. NULL if there is none. */
const ebb_rebuild_candidate *ebb_best_rebuild_candidate(const ebb_rebuild_search *search,
                                                        ebb_goal goal, bool with_swaps);

#endif
