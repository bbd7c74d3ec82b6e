/* Finds the steps of a trace that has no step marks, by looking for a repeating event sequence. */
#ifndef EBB_TOOL_STEPS_UNMARKED_STEPS_H
#define EBB_TOOL_STEPS_UNMARKED_STEPS_H

#include "tool/steps/steps.h"

/* Fills steps->steady with the repeats of the shortest period that contains the recurring peak
 * load. False if there is none. */
bool ebb_find_unmarked_steps(const ebb_trace *trace, ebb_steps *steps);

#endif
