/* Finds the steady steps of a trace whose program marked the end of each step. */
#ifndef EBB_TOOL_STEPS_MARKED_STEPS_H
#define EBB_TOOL_STEPS_MARKED_STEPS_H

#include "tool/steps/steps.h"

/* Fills in `steady`, `similar`, `irregular` and `step_ns`. The trace must have at least two marks.
 * False if pauses leave no complete step. */
bool ebb_find_marked_steps(const ebb_trace *trace, ebb_steps *steps);

#endif
