/* Plans of several parts. Each part is planned as if it were a whole job, on a share of what there
 * is. Workers run together, so their footprints add up; shapes take turns, so the largest counts.
 */
#ifndef EBB_TOOL_PLANNER_PLAN_PARTS_H
#define EBB_TOOL_PLANNER_PLAN_PARTS_H

#include "tool/planner/planner.h"

/* As ebb_plan_cycle, into an empty comparison that the caller frees whether or not this fails.
 * Shapes are planned at a single budget only. */
ebb_status ebb_plan_variants(const ebb_analyzed_trace *analyzed, const ebb_planner_config *config,
                             ebb_comparison *out, ebb_error *err);
ebb_status ebb_plan_workers(const ebb_analyzed_trace *analyzed, const ebb_planner_config *config,
                            ebb_comparison *out, ebb_error *err);

#endif
