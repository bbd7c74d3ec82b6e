/* Plans a process in which several worker threads train at once. Each kind of worker is planned
 * separately, with a share of the budget and the link, and their footprints add up. */
#ifndef EBB_TOOL_PLANNER_PLAN_WORKERS_H
#define EBB_TOOL_PLANNER_PLAN_WORKERS_H

#include "tool/planner/planner.h"

/* `out` must be empty, and the caller frees it even on failure. */
ebb_status ebb_plan_workers(const ebb_analyzed_trace *analyzed, const ebb_planner_config *config,
                            ebb_comparison *out, ebb_error *err);

#endif
