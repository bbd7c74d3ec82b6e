/* Ways to bring the exact search to bear on a problem of any size. */
#ifndef EBB_TOOL_PLACE_SUBPROBLEMS_H
#define EBB_TOOL_PLACE_SUBPROBLEMS_H

#include "tool/place/exact_search.h"
#include "tool/place/reduced_problem.h"

enum { EBB_PASS_WORK = 1500 }; /* an item's share of a greedy pass */

/* The ceiling must be below the problem's height. EBB_FITS means that the offsets are a lower
 * placement than the problem's, though it may not reach the ceiling. The offsets are scratch space
 * otherwise. */
typedef ebb_decision ebb_tactic(const ebb_problem *problem, ebb_attempt *attempt,
                                uint64_t *offsets_bytes);

ebb_tactic ebb_solve_whole, ebb_grow_from_peak, ebb_grow_from_largest; /* core.c */
ebb_tactic ebb_repair;

#endif
