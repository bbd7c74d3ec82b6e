/* The expensive stage of the placement search: improves a greedy placement by repeated runs of the
 * exact search. */
#ifndef EBB_TOOL_PLACE_REFINE_BY_EXACT_SEARCH_H
#define EBB_TOOL_PLACE_REFINE_BY_EXACT_SEARCH_H

#include "tool/place/reduced_problem.h"

/* Lowers the problem's placement, and raises its bound where it can prove that. */
void ebb_refine(ebb_reduced_problem *problem, const ebb_effort *effort);

#endif
