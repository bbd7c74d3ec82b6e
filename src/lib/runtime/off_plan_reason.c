#include "lib/runtime/off_plan_reason.h"

#include "base/numbers.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* Logging and the like add or skip fewer ops than this, and allocate less. */
enum { MIN_OPS = 8, OPS_DIVISOR = 10, BYTES_DIVISOR = 20 };

/* The instructions may cover several turns of the step. */
static ebb_step_totals totals_of(const ebb_compiled_plan *plan) {
    ebb_step_totals totals = {0};
    const ebb_plan_instr *instrs = ebb_compiled_instrs(plan);
    for (uint32_t i = 0; i < plan->instr_count; i++) {
        totals.ops += instrs[i].kind == EBB_INSTR_OP;
        totals.allocated_bytes += instrs[i].kind == EBB_INSTR_ALLOC ? instrs[i].value : 0;
    }
    uint64_t turns = EBB_MAX(totals.ops / EBB_MAX(plan->op_count, 1), 1);
    return (ebb_step_totals){plan->op_count, totals.allocated_bytes / turns};
}

/* With several marks to a plan, a step is only a part of it, so only an excess means anything. A
 * skipped optimizer step joins two steps, less the optimizer's ops. */
void ebb_explain_off_plan(const ebb_compiled_plan *plan, ebb_step_totals step, const char *mismatch,
                          char *reason, size_t size) {
    ebb_step_totals planned = totals_of(plan);
    uint64_t slack = EBB_MAX(planned.ops / OPS_DIVISOR, MIN_OPS);
    bool marked = plan->boundary == EBB_BEGINS_AT_MARK;
    if (marked && step.ops > planned.ops + slack)
        snprintf(reason, size, "a step ran %" PRIu64 " extra ops, as for an evaluation%s (%s)",
                 step.ops - planned.ops,
                 step.ops <= 2 * planned.ops + slack ? " or a skipped optimizer step" : "",
                 mismatch);
    else if (marked && plan->marks_per_cycle == 1 && step.ops + slack < planned.ops)
        snprintf(reason, size,
                 "a step ran %" PRIu64 " fewer ops, as when layers are frozen or skipped (%s)",
                 planned.ops - step.ops, mismatch);
    else if (marked && planned.allocated_bytes &&
             step.allocated_bytes >
                 planned.allocated_bytes + planned.allocated_bytes / BYTES_DIVISOR)
        snprintf(reason, size,
                 "a step allocated %.0f%% more, as for a larger batch or a longer sequence (%s)",
                 100 * ((double)step.allocated_bytes / (double)planned.allocated_bytes - 1),
                 mismatch);
    else if (marked && step.ops > planned.ops && strstr(mismatch, "swapped out"))
        snprintf(reason, size, "a step ran a few extra ops, as for logging or saving a model (%s)",
                 mismatch);
    else
        snprintf(reason, size, "%s", mismatch);
}
