/* Helpers for plans with several parts (one for each kind of worker thread or variant of the
 * step): they present one part as a whole trace, and append its plan to the list of parts. */
#ifndef EBB_TOOL_PLANNER_PLAN_PARTS_H
#define EBB_TOOL_PLANNER_PLAN_PARTS_H

#include "tool/planner/planner.h"

/* Allocated on the heap, to be owned by the part's plan. */
ebb_cycle *ebb_part_new_cycle(const ebb_analyzed_trace *analyzed, const ebb_part *part);

/* One part as an analyzed trace of its own. It borrows everything, so do not free it. */
ebb_analyzed_trace ebb_part_view(const ebb_analyzed_trace *analyzed, const ebb_part *part,
                                 const ebb_cycle *cycle);

/* Moves the winner's plan, if there is one, to `*end`. Takes ownership of the cycle and frees the
 * comparison. Returns the new end of the list. */
ebb_plan **ebb_append_winner(ebb_plan **end, ebb_comparison *comparison, ebb_cycle *cycle);

#endif
