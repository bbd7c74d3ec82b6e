/* When a draft's copies are queued and awaited under a limit, and what stalls follow. Each copy in
 * is queued just in time, or as soon after as there is room; each copy out is awaited only when its
 * bytes are needed. Either keeps out of the way of the program's own copies. It takes O(ops +
 * trips) and allocates nothing, so a search can afford it at every move. */
#ifndef EBB_TOOL_EVICT_SEARCH_COPY_SCHEDULER_H
#define EBB_TOOL_EVICT_SEARCH_COPY_SCHEDULER_H

#include "tool/evict/search/solution.h"

/* Ops are counted from the step in which a copy out is queued, or a copy in awaited. */
typedef struct {
    uint32_t trip;
    int32_t queued, awaited;
    int64_t held_bytes;
    double copy_ns, duplex_ns;
    double latest_ns;  /* by which it should begin; only on a channel that the program uses too */
    double done_ns[4]; /* in a ring of steps */
} ebb_timed_copy;

typedef struct {
    ebb_direction way;
    uint32_t place; /* in its queue */
    double stall_ns;
} ebb_stall;

typedef struct {
    const ebb_solution *draft; /* borrowed */
    ebb_timed_copy *queues[2]; /* by ebb_direction, each as long as the draft's trips */
    uint32_t *places[2];       /* by trip */
    EBB_VEC(ebb_stall) stalls;
    double busy_ns; /* of both channels, in a step */
    bool exact;     /* no copies cross between steps or slow each other */
    int64_t *room_bytes, *sums_bytes;
    uint32_t *counts;
} ebb_copy_scheduler;

void ebb_copy_scheduler_init(ebb_copy_scheduler *table, const ebb_solution *draft);
void ebb_copy_scheduler_free(ebb_copy_scheduler *table);

/* The draft's loads must be within the limit. Returns a step's stalls: as ebb_replay finds them
 * if `exact`, and else an estimate. */
double ebb_copy_scheduler_run(ebb_copy_scheduler *table, int64_t limit_bytes);

/* As last filled; sorted by ebb_swaps_sort. */
ebb_swaps ebb_copy_scheduler_swaps(const ebb_copy_scheduler *table);

#endif
