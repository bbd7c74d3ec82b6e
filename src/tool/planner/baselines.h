/* Baselines for a report: the memory that models of online allocators, such as PyTorch's, need for
 * the same trace. */
#ifndef EBB_TOOL_PLANNER_BASELINES_H
#define EBB_TOOL_PLANNER_BASELINES_H

#include "tool/planner/planner.h"

/* Inserts a result for each requested model at each budget. */
void ebb_add_baselines(const ebb_analyzed_trace *analyzed, const ebb_planner_config *config,
                       ebb_comparison *comparison);

#endif
