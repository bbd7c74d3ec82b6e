/* The check of `ebbtide run --min-on-plan`: whether enough of a run's steps were on plan. */
#ifndef EBB_TOOL_CLI_COMMANDS_RUN_MIN_ON_PLAN_H
#define EBB_TOOL_CLI_COMMANDS_RUN_MIN_ON_PLAN_H

#include "tool/cli/commands/run_summary.h"

/* Whether every process or GPU that took steps ran this fraction of those after warm-up on plan.
 * `on_device` says whose entries count: the GPUs' or the host's. If not, `why` names the worst. */
bool ebb_check_min_on_plan(const ebb_run_summary *all, bool on_device, double fraction,
                           ebb_error *why);

#endif
