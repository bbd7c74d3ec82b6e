/* Annealing in which every draft is tightened, simulated and placed. A swapped block returns to its
 * own pages, so two drafts of one load can need arenas a tenth apart. */
#ifndef EBB_TOOL_EVICT_SEARCH_ANNEAL_PLACED_H
#define EBB_TOOL_EVICT_SEARCH_ANNEAL_PLACED_H

#include "tool/evict/candidate_pool.h"
#include "tool/evict/search/anneal.h"

typedef struct {
    ebb_saved_solution proposal; /* its cost counts what lies above the ceiling */
    unsigned recipe;
    uint64_t reached_bytes; /* the least footprint that has met the goal, or UINT64_MAX */
} ebb_placed_state;

void ebb_placed_state_assign(ebb_placed_state *into, const ebb_placed_state *from);

typedef struct {
    ebb_goal goal;
    double over_weight; /* of a byte above the ceiling, in times that it takes to copy */
    /* The ceiling is the budget, or else lies this share of the way from the least footprint yet
     * to the floor. */
    double stride;
    uint64_t floor_bytes;
    double work_ns; /* by a model of what moves cost */
    int64_t deadline_ns;
} ebb_placed_round;

/* About how long it takes to place a draft of so many trips. */
double ebb_placement_work_ns(const ebb_eviction_problem *idles, size_t trips);

/* Leaves the best state that it met. Returns the best placed trial that meets the goal, or NULL. */
ebb_candidate_plan *ebb_anneal_placed(ebb_annealer *annealer, const ebb_placed_round *round,
                                      ebb_placed_state *state);

/* Whether a placed trial meets the goal better than another, which may be NULL. */
bool ebb_candidate_plan_is_better(const ebb_candidate_plan *trial, const ebb_candidate_plan *other,
                                  ebb_goal goal, size_t placer);

#endif
