/* Lets the PyTorch adapter ask whether the saved plan has an op, and so how it was recorded. */
#include "base/numbers.h"
#include "ebbtide/ebbtide.h"
#include "lib/runtime/settings.h"

/* Nonzero if this process follows a saved plan, and none of its steps has an op of this name. */
EBB_API int ebb_plan_lacks_op(const char *name);

static bool has_op(const ebb_compiled_plan *plan, uint64_t name_hash) {
    EBB_EACH_COMPILED_PART (part, plan) {
        const ebb_plan_instr *instrs = ebb_compiled_instrs(part);
        for (uint32_t i = 0; i < part->instr_count; i++)
            if (instrs[i].kind == EBB_INSTR_OP && instrs[i].value == name_hash)
                return true;
    }
    return false;
}

int ebb_plan_lacks_op(const char *name) {
    const ebb_settings *settings = ebb_settings_get();
    for (size_t i = 0; i <= EBB_DEFAULT_PLAN; i++)
        if (has_op(settings->plans.at[i], ebb_hash_text(name, EBB_NAME_BYTES)))
            return false;
    return settings->plan != NULL;
}
