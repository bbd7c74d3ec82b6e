/* Decides which strategies run: checks the names given with --swap and --place, and skips the
 * strategies that are too slow for a long trace. */
#ifndef EBB_TOOL_PLANNER_STRATEGY_FILTER_H
#define EBB_TOOL_PLANNER_STRATEGY_FILTER_H

#include "tool/planner/planner.h"

#define EBB_SEARCH "search" /* names both a selection and a placement strategy */

/* A NULL filter matches every name. */
bool ebb_filter_matches(const char *filter, const char *name);

ebb_status ebb_check_strategy_names(const ebb_planner_config *config, ebb_error *err);

/* Depends on the trace's size and never on the clock. A strategy given by name is never skipped. */
ebb_skipped_strategies ebb_strategies_to_skip(const ebb_analyzed_trace *analyzed,
                                              const ebb_planner_config *config);

#endif
