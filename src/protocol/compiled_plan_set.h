/* The scripts that one process gets from a saved plan. On their way to the library each follows a
 * label, and the common one comes last. */
#ifndef EBB_PROTOCOL_COMPILED_PLAN_SET_H
#define EBB_PROTOCOL_COMPILED_PLAN_SET_H

#include "base/alloc.h"
#include "protocol/compiled_plan.h"
#include "protocol/gpu.h"

enum { EBB_DEFAULT_PLAN = EBB_MAX_GPUS };

/* By GPU, and NULL for one that follows the common script. */
typedef struct {
    ebb_compiled_plan *at[EBB_DEFAULT_PLAN + 1];
} ebb_compiled_plan_set;

typedef struct {
    uint64_t index, size_bytes;
} ebb_script_label;

static inline ebb_status ebb_compiled_plan_set_check_budget(const ebb_compiled_plan_set *scripts,
                                                            uint64_t budget_bytes, ebb_error *err) {
    for (size_t i = 0; i <= EBB_DEFAULT_PLAN; i++)
        if (scripts->at[i])
            EBB_TRY(ebb_compiled_plan_check_budget(scripts->at[i], budget_bytes, err));
    return EBB_OK;
}

static inline void ebb_compiled_plan_set_free(ebb_compiled_plan_set *scripts) {
    for (size_t i = 0; i <= EBB_DEFAULT_PLAN; i++)
        free(scripts->at[i]);
    *scripts = (ebb_compiled_plan_set){0};
}

#endif
