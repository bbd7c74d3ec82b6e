/* Simulated annealing of a set of evictions in which every solution is also simulated and placed.
 * This is slow but needed: a swapped block returns to the same pages, so two solutions with the
 * same peak load can need arenas that differ by 10%. */
#ifndef EBB_TOOL_EVICT_SEARCH_ANNEAL_PLACED_H
#define EBB_TOOL_EVICT_SEARCH_ANNEAL_PLACED_H

#include "tool/evict/candidate_pool.h"
#include "tool/evict/search/anneal.h"

typedef struct {
    ebb_saved_solution saved; /* its cost includes the bytes placed above the ceiling */
    unsigned heuristic;
    uint64_t reached_bytes; /* the smallest footprint that met the goal, or UINT64_MAX */
} ebb_placed_state;

void ebb_placed_state_assign(ebb_placed_state *into, const ebb_placed_state *from);

typedef struct {
    ebb_goal goal;
    double overflow_weight; /* the cost of a byte above the ceiling, in units of its copy time */
    /* The ceiling is the budget. With no budget, it is this fraction of the way from the smallest
     * footprint so far down to floor_bytes. */
    double stride;
    uint64_t floor_bytes;
    double work_ns; /* counted, not timed */
    int64_t deadline_ns;
} ebb_placed_round;

/* The modelled time to place a solution with this many evictions. */
double ebb_placement_work_ns(const ebb_eviction_problem *problem, size_t evictions);

/* Runs one round, and leaves the best state found in `state`. Returns the best placed candidate
 * that meets the goal, or NULL. */
ebb_candidate_plan *ebb_anneal_placed(ebb_annealer *annealer, const ebb_placed_round *round,
                                      ebb_placed_state *state);

#endif
