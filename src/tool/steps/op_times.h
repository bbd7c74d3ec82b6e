/* Estimates the duration of each op of a cycle, and the bytes that it copies between host and
 * device. */
#ifndef EBB_TOOL_STEPS_OP_TIMES_H
#define EBB_TOOL_STEPS_OP_TIMES_H

#include "tool/steps/step_index.h"

/* Sets those, and the cycle's step_ns. The cycle's ops must be those of `step_index`. A duration is
 * the median over the steady steps. If steps differ in size it is the minimum, since a copy that
 * overlaps with a short step also overlaps with a long one. */
void ebb_time_ops(const ebb_trace *trace, const ebb_steps *steps, const ebb_step_index *step_index,
                  ebb_cycle *cycle);

#endif
