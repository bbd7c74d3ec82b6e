/* AutoSwap's two scheduling modes, which decide when each selected block is copied out and in. */
#ifndef EBB_TOOL_EVICT_AUTOSWAP_SCHEDULER_H
#define EBB_TOOL_EVICT_AUTOSWAP_SCHEDULER_H

#include "tool/evict/autoswap/selector.h"

/* "No overhead": compute never waits, so the limit may be exceeded. A block that cannot be copied
 * in time is not swapped. */
ebb_schedule ebb_schedule_no_stalls(const ebb_candidate_set *set, const ebb_selection *selection);

/* "Stick to limit": the load stays within the limit if the selection allows, and compute waits for
 * copies where it must. */
ebb_schedule ebb_schedule_within_limit(const ebb_candidate_set *set, const ebb_selection *selection,
                                       uint64_t limit_bytes);

#endif
