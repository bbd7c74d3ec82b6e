/* The state of the eviction search for one goal (a budget, or the smallest plan), shared by its
 * stages. Several annealing chains run in parallel, in rounds. They exchange results only between
 * rounds, so the outcome does not depend on the number of cores. */
#ifndef EBB_TOOL_EVICT_SEARCH_GOAL_SEARCH_H
#define EBB_TOOL_EVICT_SEARCH_GOAL_SEARCH_H

#include "tool/evict/search/anneal_placed.h"
#include "tool/evict/search/search.h"

enum {
    EBB_CHAINS = 4,
    EBB_LOAD_ROUNDS = 8,
    EBB_PLACED_ROUNDS = 16,
    EBB_PATIENCE = 3,            /* stop after this many rounds without gain */
    EBB_MIN_GAIN_DIVISOR = 4096, /* a gain below 1/this does not count */
};

typedef struct {
    ebb_annealer *annealer;
    ebb_placed_state state;
    int64_t limit_bytes;           /* to try next */
    ebb_candidate_plan *candidate; /* placed in this round, or NULL */
} ebb_chain;

typedef struct {
    const ebb_eviction_search *search;
    ebb_candidate_pool *pool;
    const ebb_eviction_problem *problem;
    ebb_goal goal;
    size_t missed_goals; /* how many of the lowest budgets fall back on this search */
    double round_ns;     /* work per chain per round */
    int64_t deadline_ns;
    int64_t floor_bytes; /* lower bound on the load */
    ebb_chain chains[EBB_CHAINS];
    ebb_candidate_plan *best; /* that meets the goal; not yet in the pool */
} ebb_goal_search;

/* The stages. The first two anneal on the load alone, without placement. Afterwards either every
 * chain's solution has evictions, or none has. */
void ebb_minimize_load(ebb_goal_search *goal_search);
void ebb_minimize_stall(ebb_goal_search *goal_search);
void ebb_refine_with_placement(ebb_goal_search *goal_search);

bool ebb_goal_search_has_time(
    ebb_goal_search *goal_search); /* sets timed_out if not; call between rounds */
double ebb_goal_search_allowed_stall_ns(const ebb_goal_search *goal_search);

/* Whether the best candidate stalls enough to be worth more work. */
bool ebb_goal_search_stalls(const ebb_goal_search *goal_search);

/* Whether the best candidate has reached the lower bound on step time for the budget. */
bool ebb_goal_search_is_fastest(const ebb_goal_search *goal_search);

/* The problem's size. Work is capped in proportion to it, so a small problem finishes early. */
double ebb_goal_search_size(const ebb_goal_search *goal_search);

/* A chain's work in one round without placement. */
double ebb_chain_work_ns(const ebb_goal_search *goal_search, const ebb_chain *chain);

/* Schedules and places the chain's solution, which sets its candidate. */
void ebb_chain_place(const ebb_goal_search *goal_search, ebb_chain *chain);

/* Takes the chain's candidate, if it has one. Returns whether it is the best so far. */
bool ebb_goal_search_collect(ebb_goal_search *goal_search, ebb_chain *chain);

/* Adds a candidate, which may be NULL, to the pool. */
void ebb_goal_search_keep(ebb_goal_search *goal_search, ebb_candidate_plan *candidate);

#endif
