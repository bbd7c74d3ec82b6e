/* A choice of gaps, and the load that it leaves at each op, under quick changes. */
#ifndef EBB_TOOL_EVICT_SEARCH_SOLUTION_H
#define EBB_TOOL_EVICT_SEARCH_SOLUTION_H

#include "tool/evict/load_tree.h"
#include "tool/evict/search/problem.h"

/* One block's journey out and back. Copies go out in order of `from` and come in in order of `to`,
 * so using less than the whole gap changes a trip's place in either queue. */
typedef struct {
    uint32_t gap;
    uint32_t from, to; /* within the gap's */
    uint32_t hold;     /* the copy in is queued no sooner than before this op; in (from, to] */
} ebb_trip;

typedef EBB_VEC(ebb_trip) ebb_trips;

typedef struct {
    const ebb_idles *idles; /* borrowed */
    ebb_trips trips;        /* by gap */
    bool *taken;            /* by gap */
    uint32_t *block_trips;
    ebb_heights loads; /* as if copies took no time */
    int64_t *changes;  /* what the trips add to the loads, as differences */
    uint64_t window_pages;
} ebb_draft;

void ebb_draft_make(ebb_draft *draft, const ebb_idles *idles); /* with no trips */
void ebb_draft_free(ebb_draft *draft);

static inline ebb_trip ebb_whole_trip(const ebb_idles *idles, uint32_t gap) {
    const ebb_idle *whole = &idles->gaps.at[gap];
    return (ebb_trip){gap, whole->from, whole->to, whole->from + 1};
}

/* The place in `trips` that a gap's trip has, or would have. */
size_t ebb_draft_find(const ebb_draft *draft, uint32_t gap);

void ebb_draft_add(ebb_draft *draft, ebb_trip trip); /* in a gap that is not taken */
ebb_trip ebb_draft_remove(ebb_draft *draft, size_t index);
void ebb_draft_set(ebb_draft *draft, const ebb_trips *trips);

/* To take many whole gaps without keeping the trips in order meanwhile. Until the draft is settled,
 * only its loads and `taken` are good. Settling drops, from the last on, what the limit can spare.
 */
void ebb_draft_take(ebb_draft *draft, uint32_t gap);
void ebb_draft_settle(ebb_draft *draft, int64_t limit_bytes);

/* Whether the load would keep within a limit without this trip. */
bool ebb_draft_can_spare(const ebb_draft *draft, size_t index, int64_t limit_bytes);

/* How far it is over the host budget and the cap on mappings, together. */
uint64_t ebb_draft_excess_bytes(const ebb_draft *draft);

void ebb_trips_assign(ebb_trips *into, const ebb_trips *from);

#endif
