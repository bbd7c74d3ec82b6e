/* Joins every selection strategy with every placement, for a study's own cycle. */
#ifndef EBB_TOOL_PLANNER_PLAN_CYCLE_H
#define EBB_TOOL_PLANNER_PLAN_CYCLE_H

#include "tool/planner/planner.h"

/* As ebb_compare_strategies, for names that are known, and with no baselines. */
ebb_status ebb_plan_cycle(const ebb_analyzed_trace *study, const ebb_planner_config *request,
                          ebb_comparison *comparison, ebb_error *err);

static inline ebb_plan *ebb_winning_plan(ebb_comparison *comparison) {
    return &comparison->results.at[comparison->winner - comparison->results.at].plan;
}

#endif
