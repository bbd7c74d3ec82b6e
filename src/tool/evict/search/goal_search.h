/* The search for one goal. A few chains anneal side by side, in rounds. They meet only between
 * rounds, so the result does not depend on the cores. */
#ifndef EBB_TOOL_EVICT_SEARCH_GOAL_SEARCH_H
#define EBB_TOOL_EVICT_SEARCH_GOAL_SEARCH_H

#include "tool/evict/search/anneal_placed.h"
#include "tool/evict/search/search.h"

enum {
    EBB_CHAINS = 4,
    EBB_LOAD_ROUNDS = 8,
    EBB_PLACED_ROUNDS = 16,
    EBB_PATIENCE = 3,            /* rounds without gain */
    EBB_MIN_GAIN_DIVISOR = 4096, /* one part in so many is no gain */
};

typedef struct {
    ebb_annealer *annealer;
    ebb_placed_state state;
    int64_t limit_bytes;       /* to try next */
    ebb_candidate_plan *trial; /* placed in this round, or NULL */
} ebb_chain;

typedef struct {
    const ebb_eviction_search *pursuit;
    ebb_candidate_pool *trials;
    const ebb_eviction_problem *idles;
    ebb_goal goal;
    size_t missed_goals; /* the first so many of the pursuit's, for which this hunt stands in */
    double round_ns;     /* of work, for one chain */
    int64_t deadline_ns;
    int64_t floor_bytes; /* no load is lower */
    ebb_chain chains[EBB_CHAINS];
    ebb_candidate_plan *best; /* that meets the goal; not yet among the trials */
} ebb_goal_search;

/* The stages. The first two work on the load alone, where a move takes microseconds. They leave
 * each chain with a proposal that has trips, or all with none. */
void ebb_minimize_load(ebb_goal_search *hunt);
void ebb_minimize_stall(ebb_goal_search *hunt);
void ebb_refine_with_placement(ebb_goal_search *hunt);

bool ebb_goal_search_has_time(ebb_goal_search *hunt); /* and notes it if not; only between rounds */
double ebb_goal_search_allowed_stall_ns(const ebb_goal_search *hunt);

/* Whether the best stalls for long enough to be worth more work. */
bool ebb_goal_search_stalls(const ebb_goal_search *hunt);

/* Whether the best is as fast as a plan within the budget can be. */
bool ebb_goal_search_is_fastest(const ebb_goal_search *hunt);

/* A small cycle is not given all the work that the time limit allows, but work in proportion to
 * this. */
double ebb_goal_search_size(const ebb_goal_search *hunt);

double ebb_chain_work_ns(const ebb_goal_search *hunt,
                         const ebb_chain *chain); /* of a round on the load */

/* Makes a trial of the chain's proposal. */
void ebb_chain_place(const ebb_goal_search *hunt, ebb_chain *chain);

/* Takes the chain's trial, if it has one. Returns whether it is the best yet. */
bool ebb_goal_search_collect(ebb_goal_search *hunt, ebb_chain *chain);

/* Adds a trial, which may be NULL, to the trials. */
void ebb_goal_search_keep(ebb_goal_search *hunt, ebb_candidate_plan *trial);

#endif
