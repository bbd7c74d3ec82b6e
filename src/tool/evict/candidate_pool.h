/* The candidate plans that a selection strategy has produced, and the choice of the best one for a
 * goal. Placement is slow, so a candidate is placed only when it could still win. All budgets are
 * answered from one pool, so a larger budget never gets a slower plan. */
#ifndef EBB_TOOL_EVICT_CANDIDATE_POOL_H
#define EBB_TOOL_EVICT_CANDIDATE_POOL_H

#include "tool/evict/arena_layout.h"

enum { EBB_SMARTPOOL_PLACER = 0, EBB_SEARCH_PLACER = EBB_PLACER_COUNT - 1 }; /* in ebb_placers */

typedef struct {
    uint64_t budget_bytes; /* find the fastest plan that fits; if 0, the smallest */
    double max_step_ns;    /* may be infinite */
} ebb_goal;

typedef struct {
    ebb_swaps swaps;
    uint64_t limit_bytes, floor_bytes, moved_bytes, host_bytes;
    int64_t step_ns;
    bool budget_independent; /* it would be found with any budget */
    ebb_layout layouts[EBB_PLACER_COUNT];
} ebb_candidate_plan;

ebb_candidate_plan *ebb_candidate_plan_new(const ebb_cycle *cycle,
                                           ebb_schedule schedule); /* takes its swaps */
void ebb_candidate_plan_free(ebb_candidate_plan *candidate);       /* accepts NULL */

/* Its layout by one placer. For the `search` placer, the smallest layout by any placer. */
const ebb_layout *ebb_candidate_plan_layout(const ebb_candidate_plan *candidate, size_t placer);

/* Whether a placed candidate meets the goal better than another, which may be NULL. */
bool ebb_candidate_plan_is_better(const ebb_candidate_plan *candidate,
                                  const ebb_candidate_plan *other, ebb_goal goal, size_t placer);

typedef struct {
    const ebb_cycle *cycle;
    uint64_t host_budget_bytes, seed;
    int64_t deadline_ns;
    bool optional; /* it may have no answer at all once the deadline has passed */
    bool timed_out;
    EBB_VEC(ebb_candidate_plan *) candidates;
    ebb_map seen;
} ebb_candidate_pool;

bool ebb_candidate_pool_has_time(ebb_candidate_pool *pool); /* sets timed_out if not */

/* Whether the candidate has swaps, and is within the host budget and the limit on mappings. */
bool ebb_candidate_pool_accepts(const ebb_candidate_pool *pool,
                                const ebb_candidate_plan *candidate);

/* Takes ownership. Drops the candidate if it is not accepted, or is an unplaced duplicate. */
void ebb_candidate_pool_add(ebb_candidate_pool *pool, ebb_candidate_plan *candidate);

/* Moves every candidate of `other` into the pool. Pointers to them stay valid. */
void ebb_candidate_pool_merge(ebb_candidate_pool *pool, ebb_candidate_pool *other);

/* The best candidate so far under one placer, placed; NULL if none meets the goal. */
const ebb_candidate_plan *ebb_candidate_pool_best(ebb_candidate_pool *pool, ebb_goal goal,
                                                  size_t placer);

/* The smallest candidate, for a budget that none meets. Planning again with its footprint as the
 * budget finds it again, time allowing. NULL if none is fast enough. */
const ebb_candidate_plan *ebb_candidate_pool_nearest(ebb_candidate_pool *pool, ebb_goal goal,
                                                     size_t placer);

void ebb_candidate_pool_free(ebb_candidate_pool *pool);

#endif
