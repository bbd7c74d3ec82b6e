/* A plan that someone else made, held to the same rules as ours. */
#ifndef EBB_TOOL_PLANNER_EXTERNAL_PLAN_H
#define EBB_TOOL_PLANNER_EXTERNAL_PLAN_H

#include "tool/planner/planner.h"

/* Begin with the path and the plan's swap_name; the rest is zeros. The plan is the caller's. */
typedef struct {
    const char *path; /* borrowed */
    ebb_plan plan;
} ebb_external_plan;

/* Reads the plan, and validates it against the study's cycle. */
ebb_status ebb_external_plan_read(ebb_external_plan *outside, const ebb_analyzed_trace *study,
                                  ebb_error *err);

/* Scores it, and adds it to the comparison once for each budget. */
void ebb_external_plan_score(const ebb_external_plan *outside, const ebb_analyzed_trace *study,
                             const ebb_planner_config *request, ebb_comparison *comparison);

#endif
