/* Simulated annealing on a draft, against its timetable. */
#ifndef EBB_TOOL_EVICT_SEARCH_ANNEAL_H
#define EBB_TOOL_EVICT_SEARCH_ANNEAL_H

#include "tool/evict/lengthen_swaps.h"
#include "tool/evict/search/moves.h"

/* All zeros is none. */
typedef struct {
    ebb_evictions trips;
    int64_t limit_bytes;
    double stall_ns;    /* as ebb_replay finds it */
    double cost;        /* the stall, a little for a busy link, and much for a broken limit */
    bool breaks_limits; /* the host budget, or the cap on mappings */
} ebb_saved_solution;

void ebb_saved_solution_assign(ebb_saved_solution *into, const ebb_saved_solution *from);

/* One thread at a time. */
typedef struct {
    ebb_solution draft;
    ebb_copy_scheduler table;
    ebb_move_state mover;
    double warmth; /* how many times hotter than usual it runs */
} ebb_annealer;

ebb_annealer *ebb_annealer_new(const ebb_eviction_problem *idles, double warmth,
                               uint64_t seed); /* borrows them */
void ebb_annealer_free(ebb_annealer *annealer);

/* The best of the greedy drafts, and of the proposal itself if it is not none, under a new limit;
 * or under the lowest that they reach, if that is higher. */
void ebb_anneal_start(ebb_annealer *annealer, int64_t limit_bytes, ebb_saved_solution *proposal);

/* The cost of the draft as it stands, by its timetable. */
double ebb_anneal_cost(ebb_annealer *annealer, double *stall_ns);

/* Work is counted by a model of how long it takes, so that results do not depend on the clock. */
double ebb_move_work_ns(const ebb_annealer *annealer);
double ebb_anneal_start_work_ns(const ebb_annealer *annealer);

/* Lowers the cost. It stops early once the stall is at most enough_ns. Returns the work done. */
double ebb_anneal(ebb_annealer *annealer, double work_ns, double enough_ns, int64_t deadline_ns,
                  ebb_saved_solution *best);

ebb_schedule ebb_saved_solution_schedule(ebb_annealer *annealer,
                                         const ebb_saved_solution *proposal);

#endif
