/* Runs several greedy placement passes in parallel, and keeps the lowest result. */
#ifndef EBB_TOOL_PLACE_GREEDY_PORTFOLIO_H
#define EBB_TOOL_PLACE_GREEDY_PORTFOLIO_H

#include "tool/place/reduced_problem.h"

/* Gives the problem its first placement. */
void ebb_place_greedily(ebb_reduced_problem *problem, const ebb_effort *effort);

#endif
