/* Tries a plan on every step of the recording that it was made from. */
#ifndef EBB_TOOL_CLI_COMMON_RECORDED_STEPS_H
#define EBB_TOOL_CLI_COMMON_RECORDED_STEPS_H

#include "tool/report/report.h"

/* Leaves `steps` empty for a plan that cannot be run or is for several threads, and for a recording
 * with no steps or with pauses. Fails if the library cannot be loaded. */
ebb_status ebb_try_recorded_steps(const ebb_trace *trace, const ebb_plan *plan,
                                  ebb_recorded_steps *steps, ebb_error *err);

#endif
