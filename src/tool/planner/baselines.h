/* What the models of online allocators need. */
#ifndef EBB_TOOL_PLANNER_BASELINES_H
#define EBB_TOOL_PLANNER_BASELINES_H

#include "tool/planner/planner.h"

/* Ranks a result for each model that the request wants, at each budget. */
void ebb_add_baselines(const ebb_analyzed_trace *study, const ebb_planner_config *request,
                       ebb_comparison *comparison);

#endif
