/* The plans of one file: one for each group of a job's ranks, or of their GPUs. */
#ifndef EBB_TOOL_PLAN_PLAN_SET_H
#define EBB_TOOL_PLAN_PLAN_SET_H

#include "tool/plan/plan.h"

typedef struct {
    uint32_t rank, gpu; /* EBB_NONE for any */
    uint32_t plan;
} ebb_plan_assignment;

typedef struct {
    EBB_VEC(ebb_plan) plans; /* each owns its cycle; the first is for any rank that has no seat */
    EBB_VEC(ebb_plan_assignment) assignments;
} ebb_plan_set;

/* A GPU without a seat takes that of the first GPU with its number, else the worst rank's plan.
 * With EBB_NONE for the GPU, the rank's plan for any such. */
ebb_plan *ebb_plan_of_rank(const ebb_plan_set *set, const ebb_rank *rank, uint32_t gpu);
void ebb_plan_set_free(ebb_plan_set *set); /* leaves it empty */

#endif
