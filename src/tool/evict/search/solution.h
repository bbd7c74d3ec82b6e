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
} ebb_eviction;

typedef EBB_VEC(ebb_eviction) ebb_evictions;

typedef struct {
    const ebb_eviction_problem *idles; /* borrowed */
    ebb_evictions trips;               /* by gap */
    bool *taken;                       /* by gap */
    uint32_t *block_trips;
    ebb_load_tree loads; /* as if copies took no time */
    int64_t *changes;    /* what the trips add to the loads, as differences */
    uint64_t window_pages;
} ebb_solution;

void ebb_solution_init(ebb_solution *draft, const ebb_eviction_problem *idles); /* with no trips */
void ebb_solution_free(ebb_solution *draft);

static inline ebb_eviction ebb_full_eviction(const ebb_eviction_problem *idles, uint32_t gap) {
    const ebb_evictable_interval *whole = &idles->gaps.at[gap];
    return (ebb_eviction){gap, whole->from, whole->to, whole->from + 1};
}

/* The place in `trips` that a gap's trip has, or would have. */
size_t ebb_solution_find(const ebb_solution *draft, uint32_t gap);

void ebb_solution_add(ebb_solution *draft, ebb_eviction trip); /* in a gap that is not taken */
ebb_eviction ebb_solution_remove(ebb_solution *draft, size_t index);
void ebb_solution_set(ebb_solution *draft, const ebb_evictions *trips);

/* To take many whole gaps without keeping the trips in order meanwhile. Until the draft is settled,
 * only its loads and `taken` are good. Settling drops, from the last on, what the limit can spare.
 */
void ebb_solution_add_unsorted(ebb_solution *draft, uint32_t gap);
void ebb_solution_sort_and_prune(ebb_solution *draft, int64_t limit_bytes);

/* Whether the load would keep within a limit without this trip. */
bool ebb_solution_can_drop(const ebb_solution *draft, size_t index, int64_t limit_bytes);

/* How far it is over the host budget and the cap on mappings, together. */
uint64_t ebb_solution_excess_bytes(const ebb_solution *draft);

void ebb_evictions_assign(ebb_evictions *into, const ebb_evictions *from);

#endif
