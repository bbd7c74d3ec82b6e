/* The search for one goal. A few chains anneal side by side, in rounds. They meet only between
 * rounds, so the result does not depend on the cores. */
#ifndef EBB_TOOL_EVICT_SEARCH_GOAL_SEARCH_H
#define EBB_TOOL_EVICT_SEARCH_GOAL_SEARCH_H

#include "tool/evict/search/anneal_placed.h"
#include "tool/evict/search/search.h"

enum {
    EBB_CHAINS = 4,
    EBB_LOAD_ROUNDS = 8,
    EBB_JOINT_ROUNDS = 16,
    EBB_PATIENCE = 3, /* rounds without gain */
    EBB_HAIR = 4096,  /* one part in so many is no gain */
};

typedef struct {
    ebb_annealer *annealer;
    ebb_joint_state state;
    int64_t limit_bytes; /* to try next */
    ebb_trial *trial;    /* placed in this round, or NULL */
} ebb_chain;

typedef struct {
    const ebb_pursuit *pursuit;
    ebb_trials *trials;
    const ebb_idles *idles;
    ebb_goal goal;
    size_t missed_goals; /* the first so many of the pursuit's, for which this hunt stands in */
    double round_ns;     /* of work, for one chain */
    int64_t deadline_ns;
    int64_t floor_bytes; /* no load is lower */
    ebb_chain chains[EBB_CHAINS];
    ebb_trial *best; /* that meets the goal; not yet among the trials */
} ebb_hunt;

/* The stages. The first two work on the load alone, where a move takes microseconds. They leave
 * each chain with a proposal that has trips, or all with none. */
void ebb_hunt_smallest(ebb_hunt *hunt);
void ebb_hunt_fastest(ebb_hunt *hunt);
void ebb_hunt_jointly(ebb_hunt *hunt);

bool ebb_hunt_has_time(ebb_hunt *hunt); /* and notes it if not; only between rounds */
double ebb_hunt_allowed_stall_ns(const ebb_hunt *hunt);

/* Whether the best stalls for long enough to be worth more work. */
bool ebb_hunt_stalls(const ebb_hunt *hunt);

/* Whether the best is as fast as a plan within the budget can be. */
bool ebb_hunt_is_fastest(const ebb_hunt *hunt);

/* A small cycle is not given all the work that the time limit allows, but work in proportion to
 * this. */
double ebb_hunt_choices(const ebb_hunt *hunt);

double ebb_chain_work_ns(const ebb_hunt *hunt, const ebb_chain *chain); /* of a round on the load */

/* Makes a trial of the chain's proposal. */
void ebb_chain_place(const ebb_hunt *hunt, ebb_chain *chain);

/* Takes the chain's trial, if it has one. Returns whether it is the best yet. */
bool ebb_hunt_collect(ebb_hunt *hunt, ebb_chain *chain);

/* Adds a trial, which may be NULL, to the trials. */
void ebb_hunt_keep(ebb_hunt *hunt, ebb_trial *trial);

#endif
