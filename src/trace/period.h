/* Finding the step of a trace that has no marks. */
#ifndef EBB_TRACE_PERIOD_H
#define EBB_TRACE_PERIOD_H

#include "trace/steps.h"

/* Fills steps->steady with the repeats of the shortest period that holds the recurring peak. */
bool ebb_period_find(const ebb_trace *trace, ebb_steps *steps);

#endif
