/* Reading inputs that may be the ranks of a job, and saving a plan for each group of them. */
#ifndef EBB_TOOL_CLI_COMMON_RANK_INPUTS_H
#define EBB_TOOL_CLI_COMMON_RANK_INPUTS_H

#include "tool/cli/common/options.h"
#include "tool/planner/rank_set.h"

/* Gives the one trace that there is, or else fills the job and gives its worst rank's. If `before`
 * is given and there are two inputs that are not ranks of one job, it gets the same of the first.
 * The caller frees all three whether or not this fails. */
ebb_status ebb_read_job(const ebb_analysis *options, ebb_rank_set *job, ebb_trace *trace,
                        ebb_trace *before, ebb_error *err);

/* The plan is the worst rank's. */
ebb_status ebb_job_save(const ebb_rank_set *job, const ebb_plan *plan, const ebb_output *out,
                        ebb_error *err);

#endif
