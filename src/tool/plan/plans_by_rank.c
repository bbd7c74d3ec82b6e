#include "tool/plan/plans_by_rank.h"

ebb_plan *ebb_plan_of_rank(const ebb_plan_set *set, const ebb_rank *rank, uint32_t gpu) {
    EBB_EACH (assignment, set->assignments)
        if ((assignment->rank == EBB_NONE || (rank->known && assignment->rank == rank->number)) &&
            (assignment->gpu == EBB_NONE || assignment->gpu == gpu))
            return &set->plans.at[assignment->plan];
    EBB_EACH (assignment, set->assignments)
        if (gpu != EBB_NONE && assignment->gpu == gpu)
            return &set->plans.at[assignment->plan];
    return set->plans.at;
}

void ebb_plan_set_free(ebb_plan_set *set) {
    EBB_EACH (plan, set->plans) {
        ebb_cycle *cycle = (ebb_cycle *)ebb_original_cycle(plan);
        ebb_plan_free(plan);
        if (cycle)
            ebb_cycle_free(cycle);
        free(cycle);
    }
    free(set->plans.at);
    free(set->assignments.at);
    *set = (ebb_plan_set){0};
}
