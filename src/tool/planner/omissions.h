/* Which strategies a trace is too long for. */
#ifndef EBB_TOOL_PLANNER_OMISSIONS_H
#define EBB_TOOL_PLANNER_OMISSIONS_H

#include "tool/planner/planner.h"

/* It depends on sizes and never on the clock. Nothing that was asked for by name is left out. */
ebb_skipped_strategies ebb_strategies_to_skip(const ebb_analyzed_trace *analyzed,
                                              const ebb_planner_config *config);

#endif
