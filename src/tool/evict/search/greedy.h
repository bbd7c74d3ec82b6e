/* Greedy starting solutions for the eviction search. */
#ifndef EBB_TOOL_EVICT_SEARCH_GREEDY_H
#define EBB_TOOL_EVICT_SEARCH_GREEDY_H

#include "tool/evict/search/solution.h"

#define EBB_GREEDY_RULES 4

/* Replaces the evictions with ones that keep the load within the limit, or as close to it as
 * possible. Each rule in [0, EBB_GREEDY_RULES) prefers different intervals. */
void ebb_solve_greedily(ebb_solution *solution, int64_t limit_bytes, unsigned rule);

/* The same, but takes intervals in a given order. If that is not enough, rule 0 adds the rest. */
void ebb_solve_in_order(ebb_solution *solution, int64_t limit_bytes,
                        const ebb_interval_order *order);

#endif
