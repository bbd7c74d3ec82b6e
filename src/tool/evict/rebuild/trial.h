/* One trial of the rebuild search: for a limit on the load and the link's share of it, chooses the
 * drops, schedules swaps for what remains, and places the result. */
#ifndef EBB_TOOL_EVICT_REBUILD_TRIAL_H
#define EBB_TOOL_EVICT_REBUILD_TRIAL_H

#include "tool/evict/candidate_pool.h"
#include "tool/evict/rebuild/anneal_drops.h"

typedef struct {
    ebb_link link;
    bool swaps;
    size_t placer;
    uint64_t host_budget_bytes, seed;
    double work_ns; /* for one trial's drops */
    int64_t deadline_ns;
} ebb_trial_settings;

/* Each trial starts from the previous one's drops. One thread at a time. */
typedef struct {
    ebb_trial_settings settings;
    ebb_drop_annealer annealer;
    int64_t *link_bytes;   /* by op: about the most that the link can hold out with no stall */
    int64_t *limits_bytes; /* by op */
} ebb_trial_state;

typedef struct {
    ebb_rebuilds *rebuilds;
    ebb_schedule schedule; /* for the groups of the rebuilds' cycle */
    double overhead_ns;    /* what its swaps add to the step, besides stalls */
    int64_t load_bytes;    /* the limit, or the nearest to it that was reached */
    bool exceeds_limits;   /* the host budget, or the cap on mappings */
    double cost_ns;        /* the step's time, or infinite if it misses any limit */
} ebb_trial;

void ebb_trial_state_init(ebb_trial_state *state, const ebb_drop_problem *problem,
                          const ebb_trial_settings *settings);
void ebb_trial_state_free(ebb_trial_state *state);

/* `share` multiplies link_bytes. Returns how far the drops miss their part of the limit. */
int64_t ebb_trial_choose_drops(ebb_trial_state *state, int64_t limit_bytes, double share);

/* The current drops, with no swaps. */
ebb_trial ebb_trial_expand(const ebb_trial_state *state);

/* Both of those, and then the swaps. */
ebb_trial ebb_trial_run(ebb_trial_state *state, int64_t limit_bytes, double share);

/* Whether the link was given more than it can carry, while rebuilds could have taken more. */
bool ebb_trial_overloads_link(const ebb_trial_state *state, const ebb_trial *trial);

/* Takes the trial's swaps. The caller keeps its rebuilds. */
ebb_candidate_plan *ebb_trial_place(const ebb_trial_state *state, ebb_trial *trial,
                                    uint64_t budget_bytes);
void ebb_trial_free(ebb_trial *trial);

#endif
