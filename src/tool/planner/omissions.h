/* Which strategies a trace is too long for. */
#ifndef EBB_TOOL_PLANNER_OMISSIONS_H
#define EBB_TOOL_PLANNER_OMISSIONS_H

#include "tool/planner/planner.h"

/* It depends on sizes and never on the clock. Nothing that was asked for by name is left out. */
ebb_omissions ebb_omissions_find(const ebb_study *study, const ebb_request *request);

#endif
