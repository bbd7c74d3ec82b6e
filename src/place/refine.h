/* The expensive stage of the search. */
#ifndef EBB_PLACE_REFINE_H
#define EBB_PLACE_REFINE_H

#include "place/problem.h"

/* Lowers the problem's placement, and raises its bound where it can prove that. */
void ebb_refine(ebb_problem *problem, const ebb_effort *effort);

#endif
