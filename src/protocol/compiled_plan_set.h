/* The scripts that one process gets from a saved plan. On their way to the library each follows a
 * label, and the common one comes last. */
#ifndef EBB_PROTOCOL_COMPILED_PLAN_SET_H
#define EBB_PROTOCOL_COMPILED_PLAN_SET_H

#include "base/alloc.h"
#include "protocol/compiled_plan.h"
#include "protocol/gpu.h"

enum { EBB_COMMON_SCRIPT = EBB_MAX_GPUS };

/* By GPU, and NULL for one that follows the common script. */
typedef struct {
    ebb_script *at[EBB_COMMON_SCRIPT + 1];
} ebb_scripts;

typedef struct {
    uint64_t index, size_bytes;
} ebb_script_label;

static inline ebb_status ebb_scripts_check_budget(const ebb_scripts *scripts, uint64_t budget_bytes,
                                                  ebb_error *err) {
    for (size_t i = 0; i <= EBB_COMMON_SCRIPT; i++)
        if (scripts->at[i])
            EBB_TRY(ebb_script_check_budget(scripts->at[i], budget_bytes, err));
    return EBB_OK;
}

static inline void ebb_scripts_free(ebb_scripts *scripts) {
    for (size_t i = 0; i <= EBB_COMMON_SCRIPT; i++)
        free(scripts->at[i]);
    *scripts = (ebb_scripts){0};
}

#endif
