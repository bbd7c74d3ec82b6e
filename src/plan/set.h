/* The plans of one file: one for each group of a job's ranks. */
#ifndef EBB_PLAN_SET_H
#define EBB_PLAN_SET_H

#include "plan/plan.h"

typedef struct {
    uint32_t rank, plan;
} ebb_seat;

typedef struct {
    EBB_VEC(ebb_plan) plans; /* each owns its cycle; the first is for any rank that has no seat */
    EBB_VEC(ebb_seat) seats;
} ebb_plan_set;

ebb_plan *ebb_plan_of_rank(const ebb_plan_set *set, const ebb_rank *rank);
void ebb_plan_set_free(ebb_plan_set *set); /* leaves it empty */

#endif
