/* The schedules that a selection strategy has come up with. A goal is a placed footprint or a step
 * time, and placing is slow, so a trial is placed only when it could still win. Every budget is
 * answered from the same trials, so a larger one never gets a slower plan. */
#ifndef EBB_TOOL_EVICT_CANDIDATE_POOL_H
#define EBB_TOOL_EVICT_CANDIDATE_POOL_H

#include "tool/evict/arena_layout.h"
#include "tool/evict/lengthen_swaps.h"

enum { EBB_SMARTPOOL_PLACER = 0, EBB_SEARCH_PLACER = EBB_PLACER_COUNT - 1 }; /* in ebb_placers */

typedef struct {
    uint64_t budget_bytes; /* the fastest that fits in this; if 0, the smallest */
    double max_step_ns;    /* may be infinite */
} ebb_goal;

typedef struct {
    ebb_swaps swaps;
    uint64_t limit_bytes, floor_bytes, moved_bytes, host_bytes;
    int64_t step_ns;
    bool common; /* it is found whatever the budget */
    ebb_layout layouts[EBB_PLACER_COUNT];
} ebb_candidate_plan;

ebb_candidate_plan *ebb_candidate_plan_new(const ebb_cycle *cycle,
                                           ebb_schedule schedule); /* takes its swaps */
void ebb_candidate_plan_free(ebb_candidate_plan *trial);           /* accepts NULL */

/* For the search placer, this is the lowest that any has made. */
const ebb_layout *ebb_candidate_plan_layout(const ebb_candidate_plan *trial, size_t placer);

typedef struct {
    const ebb_cycle *cycle;
    uint64_t host_budget_bytes, seed;
    int64_t deadline_ns;
    bool optional; /* after the deadline, it need not have an answer at all */
    bool timed_out;
    EBB_VEC(ebb_candidate_plan *) trials;
    ebb_map seen;
} ebb_candidate_pool;

bool ebb_candidate_pool_has_time(ebb_candidate_pool *trials); /* and notes it if not */

/* Whether it swaps, within the host budget and the cap on mappings. */
bool ebb_candidate_pool_accepts(const ebb_candidate_pool *trials, const ebb_candidate_plan *trial);

/* Takes the trial, and drops it if it is not admitted, or is unplaced and nothing new. */
void ebb_candidate_pool_add(ebb_candidate_pool *trials, ebb_candidate_plan *trial);

/* Moves every trial, and frees none. */
void ebb_candidate_pool_merge(ebb_candidate_pool *trials, ebb_candidate_pool *other);

/* The best trial so far under one placer, placed; NULL if none meets the goal. */
const ebb_candidate_plan *ebb_candidate_pool_best(ebb_candidate_pool *trials, ebb_goal goal,
                                                  size_t placer);

/* The trial that comes nearest to a budget that none meets. Asking for its footprint as the budget
 * finds it again, time allowing. NULL if none is even fast enough. */
const ebb_candidate_plan *ebb_candidate_pool_nearest(ebb_candidate_pool *trials, ebb_goal goal,
                                                     size_t placer);

void ebb_candidate_pool_free(ebb_candidate_pool *trials);

#endif
