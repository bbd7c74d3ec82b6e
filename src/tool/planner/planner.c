#include "tool/planner/planner.h"

#include "tool/planner/baselines.h"
#include "tool/planner/plan_cycle.h"
#include "tool/planner/plan_parts.h"
#include "tool/planner/strategy_filter.h"

ebb_status ebb_compare_strategies(const ebb_analyzed_trace *study,
                                  const ebb_planner_config *request, ebb_comparison *comparison,
                                  ebb_error *err) {
    *comparison = (ebb_comparison){0};
    EBB_TRY(ebb_check_strategy_names(request, err));
    ebb_status status;
    if (ebb_has_workers(&study->parts))
        status = ebb_plan_workers(study, request, comparison, err);
    else if (study->parts.list.count && request->budget_count == 1)
        status = ebb_plan_variants(study, request, comparison, err);
    else
        status = ebb_plan_cycle(study, request, comparison, err);
    if (status != EBB_OK)
        ebb_comparison_free(comparison);
    else if (!request->winner_only && ebb_filter_matches(request->swap, "none"))
        ebb_add_baselines(study, request, comparison);
    return status;
}
