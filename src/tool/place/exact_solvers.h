/* Solvers that apply the exact placement search to a problem of any size: to all of it, to a core
 * subset of its items, or to time windows. */
#ifndef EBB_TOOL_PLACE_EXACT_SOLVERS_H
#define EBB_TOOL_PLACE_EXACT_SOLVERS_H

#include "tool/place/exact_search.h"
#include "tool/place/reduced_problem.h"

enum { EBB_PASS_WORK = 1500 }; /* a greedy pass's work for one item */

/* The ceiling must be below the problem's height. EBB_FITS means that the offsets are a lower
 * placement than the problem's, though it may not reach the ceiling. The offsets are scratch space
 * otherwise. */
typedef ebb_fit_result ebb_subproblem_solver(const ebb_reduced_problem *problem,
                                             ebb_attempt *attempt, uint64_t *offsets_bytes);

ebb_subproblem_solver ebb_solve_whole, ebb_solve_peak_core, ebb_solve_largest_core;
ebb_subproblem_solver ebb_solve_windows;

#endif
