/* Reads a plan that the user supplies with --with, and validates and scores it by the same rules as
 * the planner's own. */
#ifndef EBB_TOOL_PLANNER_EXTERNAL_PLAN_H
#define EBB_TOOL_PLANNER_EXTERNAL_PLAN_H

#include "tool/planner/planner.h"

/* Set the path and plan.swap_name, and zero the rest. The caller frees the plan. */
typedef struct {
    const char *path; /* borrowed */
    ebb_plan plan;
} ebb_external_plan;

/* Reads the plan, and validates it against the trace's step. */
ebb_status ebb_external_plan_read(ebb_external_plan *external, const ebb_analyzed_trace *analyzed,
                                  ebb_error *err);

/* Scores it, and adds it to the comparison once for each budget. */
void ebb_external_plan_score(const ebb_external_plan *external, const ebb_analyzed_trace *analyzed,
                             const ebb_planner_config *config, ebb_comparison *comparison);

#endif
