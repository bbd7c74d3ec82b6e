#ifndef EBB_PLAN_FLATTEN_H
#define EBB_PLAN_FLATTEN_H

#include "plan/plan.h"
#include "plan/script.h"

/* Validates a plan and writes it as a script, which the caller frees. */
ebb_status ebb_plan_flatten(const ebb_plan *plan, ebb_script **script, ebb_error *err);

#endif
