#ifndef EBB_TOOL_PLAN_COMPILE_H
#define EBB_TOOL_PLAN_COMPILE_H

#include "protocol/compiled_plan.h"
#include "tool/plan/plan.h"

/* Validates a plan and writes it as a script, which the caller frees. */
ebb_status ebb_plan_compile(const ebb_plan *plan, ebb_compiled_plan **script, ebb_error *err);

#endif
