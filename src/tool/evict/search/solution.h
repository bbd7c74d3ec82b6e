/* The search's current solution: a set of evictions and the load that they leave at each op. Adding
 * or removing an eviction updates the load incrementally. */
#ifndef EBB_TOOL_EVICT_SEARCH_SOLUTION_H
#define EBB_TOOL_EVICT_SEARCH_SOLUTION_H

#include "tool/evict/load_tree.h"
#include "tool/evict/search/problem.h"

/* One block evicted over ops [from, to). Copies out are queued in order of `from` and copies in in
 * order of `to`, so using only part of the interval reorders the queues. */
typedef struct {
    uint32_t interval;
    uint32_t from, to;    /* within the interval */
    uint32_t earliest_in; /* the copy in is queued before this op at the earliest; in (from, to] */
} ebb_eviction;

typedef EBB_VEC(ebb_eviction) ebb_evictions;

typedef struct {
    const ebb_eviction_problem *problem; /* borrowed */
    ebb_evictions evictions;             /* by interval */
    bool *chosen;                        /* by interval */
    uint32_t *block_evictions;
    ebb_load_tree loads; /* as if copies took no time */
    int64_t *changes;    /* the evictions' effect on the loads, as differences */
    uint64_t window_pages;
} ebb_solution;

void ebb_solution_init(ebb_solution *solution, const ebb_eviction_problem *problem);
void ebb_solution_free(ebb_solution *solution);

static inline ebb_eviction ebb_full_eviction(const ebb_eviction_problem *problem,
                                             uint32_t interval) {
    const ebb_evictable_interval *whole = &problem->intervals.at[interval];
    return (ebb_eviction){interval, whole->from, whole->to, whole->from + 1};
}

/* The index in `evictions` that an interval's eviction has, or would have. */
size_t ebb_solution_find(const ebb_solution *solution, uint32_t interval);

/* The eviction's interval must not be chosen yet. */
void ebb_solution_add(ebb_solution *solution, ebb_eviction eviction);
ebb_eviction ebb_solution_remove(ebb_solution *solution, size_t index);
void ebb_solution_set(ebb_solution *solution, const ebb_evictions *evictions);

/* Bulk insertion of full evictions. Until the solution is sorted, only `loads` and `chosen` are
 * valid. Pruning drops, last first, the evictions that are not needed to meet the limit. */
void ebb_solution_add_unsorted(ebb_solution *solution, uint32_t interval);
void ebb_solution_sort_and_prune(ebb_solution *solution, int64_t limit_bytes);

/* Whether the load would stay within the limit without this eviction. */
bool ebb_solution_can_drop(const ebb_solution *solution, size_t index, int64_t limit_bytes);

/* The bytes by which it exceeds the host budget, plus those by which it exceeds the limit on
 * mappings. */
uint64_t ebb_solution_excess_bytes(const ebb_solution *solution);

void ebb_evictions_assign(ebb_evictions *into, const ebb_evictions *from);

#endif
