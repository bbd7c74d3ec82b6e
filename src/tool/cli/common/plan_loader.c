#include "tool/cli/common/plan_loader.h"

#include "tool/cli/common/shell_quote.h"
#include "tool/import/input.h"
#include "tool/plan/compile.h"

#include <string.h>

static ebb_status check_validated(const ebb_plan *plan, const char *path, char *const *command,
                                  ebb_error *err) {
    const char *validating = getenv("EBBTIDE_VALIDATE");
    if (plan->validated_by_run || !ebb_plan_swaps_scanned(plan) ||
        (validating && strcmp(validating, "1") == 0))
        return EBB_OK;
    char *quoted = ebb_shell_quote(path), *line = command ? ebb_shell_join(command) : NULL;
    ebb_error_set(err,
                  "the plan swaps blocks that a kernel might use undetected; validate it once, on "
                  "a run whose results you can discard: ebbtide run --validate --plan %s -- %s",
                  quoted, line ? line : "COMMAND");
    free(line);
    free(quoted);
    return EBB_BAD_INPUT;
}

ebb_status ebb_load_compiled_plans(const char *path, char *const *command,
                                   ebb_compiled_plan_set *compiled, ebb_error *err) {
    ebb_plan_set set;
    ebb_rank rank = ebb_own_rank();
    *compiled = (ebb_compiled_plan_set){0};
    EBB_TRY(ebb_input_plans(path, &set, err));
    const ebb_plan *default_plan = ebb_plan_of_rank(&set, &rank, EBB_NONE);
    if (command && default_plan && ebb_is_from_torch(default_plan->cycle->source))
        ebb_log("warning: %s was planned from PyTorch's own files, which a program cannot follow; "
                "plan from 'ebbtide record'",
                path);
    ebb_status status = EBB_OK;
    for (uint32_t i = 0; status == EBB_OK && i <= EBB_DEFAULT_PLAN; i++) {
        const ebb_plan *plan =
            i == EBB_DEFAULT_PLAN ? default_plan : ebb_plan_of_rank(&set, &rank, i);
        if (plan == default_plan && i != EBB_DEFAULT_PLAN)
            continue;
        status = check_validated(plan, path, command, err);
        if (status == EBB_OK)
            status = ebb_plan_compile(plan, &compiled->at[i], err);
    }
    if (status != EBB_OK)
        ebb_compiled_plan_set_free(compiled);
    ebb_plan_set_free(&set);
    return status == EBB_OK ? status : ebb_fail(err, status, "%s: %s", path, err->message);
}
