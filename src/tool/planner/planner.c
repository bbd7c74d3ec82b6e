#include "tool/planner/planner.h"

#include "tool/evict/rebuild/drop_problem.h"
#include "tool/planner/baselines.h"
#include "tool/planner/plan_cycle.h"
#include "tool/planner/plan_variants.h"
#include "tool/planner/plan_workers.h"
#include "tool/planner/strategy_filter.h"

const char *ebb_why_no_rebuilds(const ebb_analyzed_trace *analyzed) {
    if (ebb_has_workers(&analyzed->parts))
        return "the job trains in several threads";
    if (ebb_why_no_swaps(analyzed))
        return ebb_why_no_swaps(analyzed);
    return analyzed->cycle.has_recipes && !ebb_has_droppable_blocks(&analyzed->cycle)
               ? "no idle block is made by ops that can be replayed"
               : NULL;
}

int64_t ebb_planner_deadline_ns(const ebb_planner_config *config) {
    int64_t factor = EBB_MAX(config->deadline_factor, 1);
    int64_t longest_ns = INT64_MAX / 4;
    bool capped = config->time_limit_ns > longest_ns / factor;
    return ebb_now_ns() + (capped ? longest_ns : factor * config->time_limit_ns);
}

ebb_status ebb_compare_strategies(const ebb_analyzed_trace *analyzed,
                                  const ebb_planner_config *config, ebb_comparison *comparison,
                                  ebb_error *err) {
    *comparison = (ebb_comparison){0};
    EBB_TRY(ebb_check_strategy_names(config, err));
    ebb_status status;
    if (ebb_has_workers(&analyzed->parts))
        status = ebb_plan_workers(analyzed, config, comparison, err);
    else if (analyzed->parts.list.count && config->budget_count == 1)
        status = ebb_plan_variants(analyzed, config, comparison, err);
    else
        status = ebb_plan_cycle(analyzed, config, comparison, err);
    if (status != EBB_OK)
        ebb_comparison_free(comparison);
    else if (!config->winner_only && ebb_filter_matches(config->swap, "none"))
        ebb_add_baselines(analyzed, config, comparison);
    return status;
}
