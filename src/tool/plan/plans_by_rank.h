/* The plans saved in one file, and which rank or GPU of a distributed job uses each. */
#ifndef EBB_TOOL_PLAN_PLANS_BY_RANK_H
#define EBB_TOOL_PLAN_PLANS_BY_RANK_H

#include "tool/plan/plan.h"

typedef struct {
    uint32_t rank, gpu; /* EBB_NONE for any */
    uint32_t plan;
} ebb_plan_assignment;

typedef struct {
    EBB_VEC(ebb_plan) plans; /* each owns its cycle; the first is the default */
    EBB_VEC(ebb_plan_assignment) assignments;
} ebb_plan_set;

/* The plan assigned to this rank and GPU; else the one assigned to the same GPU number on another
 * rank; else the default, which is the plan of the rank that needs the most memory. Pass EBB_NONE
 * as the GPU for the plan that is not specific to a GPU. */
ebb_plan *ebb_plan_of_rank(const ebb_plan_set *set, const ebb_rank *rank, uint32_t gpu);
void ebb_plan_set_free(ebb_plan_set *set); /* leaves it empty */

#endif
