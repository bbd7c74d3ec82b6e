#include "plan/plan.h"

void ebb_plan_free(ebb_plan *plan) {
    free(plan->swaps.at);
    free(plan->places.at);
    free(plan->extents.at);
    *plan = (ebb_plan){0};
}

ebb_swaps ebb_swaps_copy(const ebb_swaps *swaps) {
    ebb_swaps copy = {0};
    EBB_RESERVE(copy, swaps->count);
    EBB_EACH (swap, *swaps)
        copy.at[copy.count++] = *swap;
    return copy;
}
