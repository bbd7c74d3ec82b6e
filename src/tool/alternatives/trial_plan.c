#include "tool/alternatives/trial_plan.h"

#include <math.h>

enum { WORK_DIVISOR = 4 };

double ebb_slowdown_of_plan(const ebb_plan *plan) {
    return (double)ebb_added_ns(plan) / fmax((double)ebb_original_cycle(plan)->step_ns, 1);
}

ebb_status ebb_try_budget(const ebb_analyzed_trace *analyzed, const ebb_planner_config *config,
                          uint64_t budget_bytes, ebb_trial_plan *trial, ebb_error *err) {
    ebb_planner_config own = *config;
    own.budgets_bytes = &budget_bytes;
    own.budget_count = 1;
    own.max_slowdown = INFINITY;
    own.winner_only = true;
    own.work_ns = (config->work_ns ? config->work_ns : config->time_limit_ns) / WORK_DIVISOR;
    ebb_comparison found;
    EBB_TRY(ebb_compare_strategies(analyzed, &own, &found, err));
    const ebb_strategy_result *result = ebb_smallest_result(&found);
    *trial = (ebb_trial_plan){INFINITY, .timed_out = found.timed_out};
    if (result)
        *trial = (ebb_trial_plan){result->fits ? ebb_slowdown_of_plan(&result->plan) : INFINITY,
                                  result->plan.footprint_bytes,
                                  result->plan.host_bytes,
                                  result->plan.step_ns,
                                  ebb_plan_evicts(&result->plan),
                                  found.timed_out};
    ebb_comparison_free(&found);
    return EBB_OK;
}
