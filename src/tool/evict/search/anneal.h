/* Simulated annealing of a set of evictions, to minimise stall time under a limit on the load
 * (resident bytes). Blocks are not placed here, so a move takes microseconds. */
#ifndef EBB_TOOL_EVICT_SEARCH_ANNEAL_H
#define EBB_TOOL_EVICT_SEARCH_ANNEAL_H

#include "tool/evict/search/moves.h"

/* A copy of a solution, with its limit and cost. All zeros means none. */
typedef struct {
    ebb_evictions evictions;
    int64_t limit_bytes;
    double stall_ns;     /* as ebb_replay finds it */
    double cost;         /* the stall, plus a small term for copy time and a large one for excess */
    bool exceeds_limits; /* the host budget, or the cap on mappings */
} ebb_saved_solution;

void ebb_saved_solution_assign(ebb_saved_solution *into, const ebb_saved_solution *from);

/* One thread at a time. */
typedef struct {
    ebb_solution solution;
    ebb_copy_scheduler scheduler;
    ebb_move_state moves;
    double temperature_scale; /* multiplies the usual temperature */
} ebb_annealer;

/* Borrows the problem. */
ebb_annealer *ebb_annealer_new(const ebb_eviction_problem *problem, double temperature_scale,
                               uint64_t seed);
void ebb_annealer_free(ebb_annealer *annealer);

/* Replaces `saved` with a starting solution for a new limit: the best of the greedy solutions, the
 * selectors' and, unless it is none, `saved` itself after repair. If none reaches the limit, the
 * lowest load that one reaches becomes the limit. */
void ebb_anneal_start(ebb_annealer *annealer, int64_t limit_bytes, ebb_saved_solution *saved);

/* The current solution's cost, by the fast scheduler. */
double ebb_anneal_cost(ebb_annealer *annealer, double *stall_ns);

/* Work is counted with a cost model, not timed, so that results do not depend on the clock. */
double ebb_move_work_ns(const ebb_annealer *annealer);
double ebb_anneal_start_work_ns(const ebb_annealer *annealer);

/* Improves `best`. Stops early once the stall is at most target_stall_ns. Returns the work done. */
double ebb_anneal(ebb_annealer *annealer, double work_ns, double target_stall_ns,
                  int64_t deadline_ns, ebb_saved_solution *best);

ebb_schedule ebb_saved_solution_schedule(ebb_annealer *annealer, const ebb_saved_solution *saved);

#endif
