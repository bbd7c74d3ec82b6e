/* Says why a step left its plan in the user's terms, such as an evaluation or a larger batch. The
 * executor only sees the first thing that did not match, so this compares the whole step with the
 * plan once it has ended. */
#ifndef EBB_LIB_RUNTIME_OFF_PLAN_REASON_H
#define EBB_LIB_RUNTIME_OFF_PLAN_REASON_H

#include "protocol/compiled_plan.h"

typedef struct {
    uint64_t ops, allocated_bytes;
} ebb_step_totals;

/* Writes the likely event followed by `mismatch`, or only `mismatch` if the step is like the
 * plan's. */
void ebb_explain_off_plan(const ebb_compiled_plan *plan, ebb_step_totals step, const char *mismatch,
                          char *reason, size_t size);

#endif
