/* The part of the plan validator that checks recomputation. */
#ifndef EBB_TOOL_PLAN_VALIDATE_REBUILDS_H
#define EBB_TOOL_PLAN_VALIDATE_REBUILDS_H

#include "tool/plan/plan.h"

/* Checks that the plan's step computes what the program's does, and charges for all of it. The plan
 * must have rebuilds, and a place for every block. */
ebb_status ebb_validate_rebuilds(const ebb_plan *plan, ebb_error *err);

#endif
