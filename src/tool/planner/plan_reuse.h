/* Decides whether the plan for one rank's trace can be reused for another rank. */
#ifndef EBB_TOOL_PLANNER_PLAN_REUSE_H
#define EBB_TOOL_PLANNER_PLAN_REUSE_H

#include "tool/planner/planner.h"

/* True if the steps have the same ops, lifetimes and uses, the persistent blocks are the same, and
 * no block of `other` is larger. */
bool ebb_can_reuse_plan(const ebb_analyzed_trace *planned, const ebb_analyzed_trace *other);

#endif
