/* Sorts the strategies' results, computes their lower bounds, validates them and picks the
 * winner. */
#ifndef EBB_TOOL_PLANNER_RESULT_RANKING_H
#define EBB_TOOL_PLANNER_RESULT_RANKING_H

#include "tool/evict/arena_layout.h"
#include "tool/planner/planner.h"
#include "tool/sim/rebuild_bounds.h"

typedef struct {
    const ebb_analyzed_trace *analyzed;
    const ebb_planner_config *config;
    const ebb_bounds *bounds;  /* for results that swap */
    const ebb_layout *layouts; /* by result */
    ebb_comparison *out;
    const ebb_rebuild_bounds *rebuild_bounds; /* if not NULL, they replace `bounds` */
} ebb_ranking;

ebb_status ebb_rank_results(const ebb_ranking *ranking, ebb_error *err);

/* Sets a result's bounds to ones that hold for plans with rebuilds too. */
void ebb_set_rebuild_bounds(const ebb_rebuild_bounds *bounds, const ebb_planner_config *config,
                            ebb_strategy_result *result);

/* Takes ownership of a complete result and inserts it after its equals. The winner does not
 * change. */
void ebb_comparison_insert(ebb_comparison *comparison, ebb_strategy_result result);

#endif
