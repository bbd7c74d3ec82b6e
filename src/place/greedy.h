/* A portfolio of greedy passes. */
#ifndef EBB_PLACE_GREEDY_H
#define EBB_PLACE_GREEDY_H

#include "place/problem.h"

/* Gives the problem its first placement. */
void ebb_place_greedily(ebb_problem *problem, const ebb_effort *effort);

#endif
