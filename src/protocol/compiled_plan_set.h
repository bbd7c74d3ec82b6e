/* The compiled plans of one process: a default one, and any that apply to a single GPU. */
#ifndef EBB_PROTOCOL_COMPILED_PLAN_SET_H
#define EBB_PROTOCOL_COMPILED_PLAN_SET_H

#include "base/alloc.h"
#include "protocol/compiled_plan.h"
#include "protocol/gpu.h"

enum { EBB_DEFAULT_PLAN = EBB_MAX_GPUS };

/* By GPU; NULL for a GPU that uses the default plan. */
typedef struct {
    ebb_compiled_plan *at[EBB_DEFAULT_PLAN + 1];
} ebb_compiled_plan_set;

static inline ebb_status ebb_compiled_plan_set_check_budget(const ebb_compiled_plan_set *plans,
                                                            uint64_t budget_bytes, ebb_error *err) {
    for (size_t i = 0; i <= EBB_DEFAULT_PLAN; i++)
        if (plans->at[i])
            EBB_TRY(ebb_compiled_plan_check_budget(plans->at[i], budget_bytes, err));
    return EBB_OK;
}

static inline void ebb_compiled_plan_set_free(ebb_compiled_plan_set *plans) {
    for (size_t i = 0; i <= EBB_DEFAULT_PLAN; i++)
        free(plans->at[i]);
    *plans = (ebb_compiled_plan_set){0};
}

#endif
