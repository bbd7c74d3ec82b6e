/* Plans one repeating step: runs each requested selection strategy with each requested placement
 * strategy. */
#ifndef EBB_TOOL_PLANNER_PLAN_CYCLE_H
#define EBB_TOOL_PLANNER_PLAN_CYCLE_H

#include "tool/planner/planner.h"

/* As ebb_compare_strategies, without the check of names, the baselines or the further parts. */
ebb_status ebb_plan_cycle(const ebb_analyzed_trace *analyzed, const ebb_planner_config *config,
                          ebb_comparison *comparison, ebb_error *err);

static inline ebb_plan *ebb_winning_plan(ebb_comparison *comparison) {
    return &comparison->results.at[comparison->winner - comparison->results.at].plan;
}

#endif
