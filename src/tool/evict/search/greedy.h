/* First drafts for the search. */
#ifndef EBB_TOOL_EVICT_SEARCH_GREEDY_H
#define EBB_TOOL_EVICT_SEARCH_GREEDY_H

#include "tool/evict/search/solution.h"

#define EBB_GREEDY_RULES 4

/* Replaces the trips by some that keep the load within the limit, or as near as can be. */
void ebb_solve_greedily(ebb_solution *draft, int64_t limit_bytes, unsigned rule);

#endif
