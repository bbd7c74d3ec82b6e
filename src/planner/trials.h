/* One selection strategy's search. A strategy aims at a load, but the goal is a placed footprint
 * or a step time, and neither is monotone in the load. So we try a grid of load limits, refine it
 * round the best, and place only the trials that could still win. */
#ifndef EBB_PLANNER_TRIALS_H
#define EBB_PLANNER_TRIALS_H

#include "planner/layout.h"
#include "swap/schedule.h"

typedef struct {
    uint64_t budget_bytes; /* the fastest that fits in this; if 0, the smallest */
    double max_step_ns;    /* may be infinite */
} ebb_goal;

typedef struct {
    ebb_swaps swaps;
    uint64_t limit_bytes, floor_bytes, moved_bytes, host_bytes;
    int64_t step_ns;
    bool coarse; /* from the grid that every goal begins with */
    ebb_layout layouts[EBB_PLACER_COUNT];
} ebb_trial;

typedef struct {
    ebb_choice *choice; /* its deadline is the search's */
    const ebb_selector *selector;
    uint64_t host_budget_bytes, seed;
    bool placers[EBB_PLACER_COUNT]; /* which to use */
    EBB_VEC(ebb_trial *) trials;
    ebb_map limits_tried, schedules_seen;
} ebb_trials;

/* Adds trials for a goal. */
void ebb_trials_search(ebb_trials *trials, ebb_goal goal);

/* The best trial so far under one placer, placed; NULL if none meets the goal. */
const ebb_trial *ebb_trials_best(ebb_trials *trials, ebb_goal goal, size_t placer);

/* The trial that comes nearest to a budget that none meets. Asking for its footprint as the budget
 * finds it again. NULL if none is even fast enough. */
const ebb_trial *ebb_trials_nearest(ebb_trials *trials, ebb_goal goal, size_t placer);

void ebb_trials_free(ebb_trials *trials);

#endif
