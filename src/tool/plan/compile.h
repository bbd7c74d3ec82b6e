/* Compiles a plan into the flat buffer of slots and instructions that the runtime executes. */
#ifndef EBB_TOOL_PLAN_COMPILE_H
#define EBB_TOOL_PLAN_COMPILE_H

#include "protocol/compiled_plan.h"
#include "tool/plan/plan.h"

/* Validates the plan first. Release the result with free. */
ebb_status ebb_plan_compile(const ebb_plan *plan, ebb_compiled_plan **compiled, ebb_error *err);

#endif
