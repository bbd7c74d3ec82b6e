/* Plans a job whose steps come in several variants, such as training and evaluation. The usual
 * step is planned first, then each other variant within its limit. Variants run one at a time, so
 * the footprint is the largest of theirs. */
#ifndef EBB_TOOL_PLANNER_PLAN_VARIANTS_H
#define EBB_TOOL_PLANNER_PLAN_VARIANTS_H

#include "tool/planner/planner.h"

/* For a single budget. A variant that does not fit gets no part in the plan, and runs with paging.
 * `out` must be empty, and the caller frees it even on failure. */
ebb_status ebb_plan_variants(const ebb_analyzed_trace *analyzed, const ebb_planner_config *config,
                             ebb_comparison *out, ebb_error *err);

#endif
