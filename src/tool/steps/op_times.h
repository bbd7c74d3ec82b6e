/* How long each op of a cycle lasts, and what it copies over the link. */
#ifndef EBB_TOOL_STEPS_OP_TIMES_H
#define EBB_TOOL_STEPS_OP_TIMES_H

#include "tool/steps/step_index.h"

/* Sets the durations and the copies of a cycle's ops, which are those of the model's reading, and
 * its step. A duration is the median over the steady steps; or the least, where steps differ in
 * length, since what a short step has time for a long one has too. */
void ebb_time_ops(const ebb_trace *trace, const ebb_steps *steps, const ebb_step_index *reading,
                  ebb_cycle *cycle);

#endif
