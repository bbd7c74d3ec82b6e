/* Lets a score-based selection strategy give the eviction search starting solutions, by turning
 * its scores into an order of the search's intervals. */
#ifndef EBB_TOOL_EVICT_SEARCH_SELECTOR_ORDERS_H
#define EBB_TOOL_EVICT_SEARCH_SELECTOR_ORDERS_H

#include "tool/evict/autoswap/selector.h"
#include "tool/evict/search/problem.h"

/* Adds an order to the problem for each selector with `seeds_search`. Does no work if none has. */
void ebb_add_selector_orders(ebb_eviction_problem *problem, const ebb_selector *const *selectors,
                             size_t selector_count, int64_t deadline_ns);

#endif
