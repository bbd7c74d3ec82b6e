/* The search's fast scheduler: decides when a solution's copies are queued and awaited under a load
 * limit, and estimates the stalls. A copy in is queued just in time, or as soon afterwards as there
 * is room. A copy out is awaited only when its memory is needed. Both avoid the program's own
 * copies. A run takes O(ops + evictions) and allocates nothing, so the search does one per move. */
#ifndef EBB_TOOL_EVICT_SEARCH_COPY_SCHEDULER_H
#define EBB_TOOL_EVICT_SEARCH_COPY_SCHEDULER_H

#include "tool/evict/search/solution.h"

/* Ops are counted from the step in which a copy out is queued, or a copy in awaited. */
typedef struct {
    uint32_t eviction;
    int32_t queued, awaited;
    int64_t padded_bytes;
    double copy_ns, duplex_ns;
    double latest_ns;  /* latest start; only set on a channel that the program also uses */
    double done_ns[4]; /* by step, modulo 4 */
} ebb_timed_copy;

typedef struct {
    ebb_direction direction;
    uint32_t place; /* in its queue */
    double stall_ns;
} ebb_stall;

typedef struct {
    const ebb_solution *solution; /* borrowed */
    ebb_timed_copy *queues[2];    /* by ebb_direction, one entry per eviction */
    uint32_t *places[2];          /* by eviction: its position in each queue */
    EBB_VEC(ebb_stall) stalls;
    double busy_ns; /* copy time per step, both channels together */
    bool exact;     /* no copies cross between steps or slow each other */
    int64_t *room_bytes, *sums_bytes;
    uint32_t *counts;
} ebb_copy_scheduler;

void ebb_copy_scheduler_init(ebb_copy_scheduler *scheduler, const ebb_solution *solution);
void ebb_copy_scheduler_free(ebb_copy_scheduler *scheduler);

/* The solution's loads must be within the limit. Returns the stall time per step: equal to
 * ebb_replay's if `exact`, and otherwise an estimate. */
double ebb_copy_scheduler_run(ebb_copy_scheduler *scheduler, int64_t limit_bytes);

/* The swaps of the last run, sorted by ebb_swaps_sort. */
ebb_swaps ebb_copy_scheduler_swaps(const ebb_copy_scheduler *scheduler);

#endif
