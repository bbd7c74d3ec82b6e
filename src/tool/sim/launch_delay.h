/* A GPU fetches its launches over the link that the swaps use. So each kernel that starts during a
 * copy starts later, even if it has no need to wait for that copy. */
#ifndef EBB_TOOL_SIM_LAUNCH_DELAY_H
#define EBB_TOOL_SIM_LAUNCH_DELAY_H

#include "tool/steps/cycle.h"

/* What copying a byte out and back in adds to the step, if launches are spread evenly over it. 0
 * unless ebbtide recorded the cycle on a GPU. */
double ebb_launch_delay_ns_per_byte(const ebb_cycle *cycle, const ebb_link *link);

#endif
