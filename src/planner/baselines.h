/* What the models of online allocators need. */
#ifndef EBB_PLANNER_BASELINES_H
#define EBB_PLANNER_BASELINES_H

#include "planner/planner.h"
#include "sim/online.h"

/* A new array of footprints, by budget. A budget below what the model takes without a limit is
 * tried as its capacity, and gets that run's footprint if it finishes. */
uint64_t *ebb_baseline_bytes(const ebb_allocator *model, const ebb_trace *trace,
                             const ebb_request *request);

/* Ranks a result for each model that the request wants, at each budget. */
void ebb_add_baselines(const ebb_study *study, const ebb_request *request,
                       ebb_comparison *comparison);

#endif
