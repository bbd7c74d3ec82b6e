/* A pass over a finished schedule that keeps each swapped block out of memory for as long as
 * possible without slowing the step. Shorter residency makes blocks easier to place. */
#ifndef EBB_TOOL_EVICT_LENGTHEN_SWAPS_H
#define EBB_TOOL_EVICT_LENGTHEN_SWAPS_H

#include "tool/plan/plan.h"

void ebb_lengthen_swaps(const ebb_cycle *cycle, const ebb_link *link, ebb_schedule *schedule);

#endif
