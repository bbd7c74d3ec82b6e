/* The strategies that a request names. */
#ifndef EBB_TOOL_PLANNER_STRATEGY_FILTER_H
#define EBB_TOOL_PLANNER_STRATEGY_FILTER_H

#include "tool/planner/planner.h"

#define EBB_SEARCH "search" /* both the selection and the placement */

/* A filter of NULL wants all. */
bool ebb_filter_matches(const char *filter, const char *name);

ebb_status ebb_check_strategy_names(const ebb_planner_config *config, ebb_error *err);

#endif
