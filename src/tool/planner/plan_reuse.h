/* Whether a plan for one trace serves another as well as its own would. */
#ifndef EBB_TOOL_PLANNER_PLAN_REUSE_H
#define EBB_TOOL_PLANNER_PLAN_REUSE_H

#include "tool/planner/planner.h"

/* It does if the steps have the same ops, lives and uses, the persistent blocks are the same, and
 * nothing is larger. */
bool ebb_can_reuse_plan(const ebb_analyzed_trace *planned, const ebb_analyzed_trace *other);

#endif
