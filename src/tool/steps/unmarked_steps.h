/* Finding the step of a trace that has no marks. */
#ifndef EBB_TOOL_STEPS_UNMARKED_STEPS_H
#define EBB_TOOL_STEPS_UNMARKED_STEPS_H

#include "tool/steps/steps.h"

/* Fills steps->steady with the repeats of the shortest period that holds the recurring peak. */
bool ebb_find_unmarked_steps(const ebb_trace *trace, ebb_steps *steps);

#endif
