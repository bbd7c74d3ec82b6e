/* Tells a profiler trace's steps from other repeats, such as the copies that fill a CUDA graph's
 * inputs, by the kernels that they hold. */
#ifndef EBB_TOOL_STEPS_REPEAT_KERNELS_H
#define EBB_TOOL_STEPS_REPEAT_KERNELS_H

#include "tool/steps/steps.h"

/* Whether over three quarters of the steady steps each hold at least a quarter of an even share of
 * the kernels' time. True for any other kind of trace, and for one without kernels. */
bool ebb_repeats_hold_kernels(const ebb_trace *trace, const ebb_steps *steps);

#endif
