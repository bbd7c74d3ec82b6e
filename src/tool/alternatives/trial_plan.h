/* Asks the planner what one budget would cost, with a shorter search than `plan` makes. */
#ifndef EBB_TOOL_ALTERNATIVES_TRIAL_PLAN_H
#define EBB_TOOL_ALTERNATIVES_TRIAL_PLAN_H

#include "tool/planner/planner.h"

typedef struct {
    double slowdown;          /* a fraction; infinite if no plan fits */
    uint64_t footprint_bytes; /* if none fits, of the one that came closest */
    uint64_t host_bytes;
    int64_t step_ns;
    bool evicts, timed_out;
} ebb_trial_plan;

/* Of the config, the budgets and the limit on slowdown are ignored. */
ebb_status ebb_try_budget(const ebb_analyzed_trace *analyzed, const ebb_planner_config *config,
                          uint64_t budget_bytes, ebb_trial_plan *trial, ebb_error *err);

/* The time that a plan adds to a step, as a fraction of the program's own. */
double ebb_slowdown_of_plan(const ebb_plan *plan);

#endif
