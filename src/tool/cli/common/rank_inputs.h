/* Reads inputs that may be the ranks of one distributed job, and saves the plans of those ranks in
 * one file. */
#ifndef EBB_TOOL_CLI_COMMON_RANK_INPUTS_H
#define EBB_TOOL_CLI_COMMON_RANK_INPUTS_H

#include "base/atomic_output.h"
#include "tool/cli/common/input_options.h"
#include "tool/planner/rank_set.h"

/* A single trace goes to `trace`. Several ranks fill the rank set, and `trace` gets the worst. If
 * there are two inputs from different jobs and `before` is not NULL, it gets the first input's
 * trace in the same way. The caller frees all three, even on failure. */
ebb_status ebb_read_ranks(const ebb_common_options *options, ebb_rank_set *job, ebb_trace *trace,
                          ebb_trace *before, ebb_error *err);

/* Saves one plan for each group of ranks. `plan` is the worst rank's. */
ebb_status ebb_save_rank_plans(const ebb_rank_set *job, const ebb_plan *plan, const ebb_output *out,
                               ebb_error *err);

#endif
