/* The copy scheduler: when each selected block leaves and returns. */
#ifndef EBB_TOOL_EVICT_AUTOSWAP_SCHEDULER_H
#define EBB_TOOL_EVICT_AUTOSWAP_SCHEDULER_H

#include "tool/evict/autoswap/selector.h"
#include "tool/evict/lengthen_swaps.h"

/* Compute never waits, so the limit may be missed. Blocks that cannot be away in time stay. */
ebb_schedule ebb_schedule_no_stalls(const ebb_candidate_set *choice,
                                    const ebb_selection *selection);

/* The load keeps within the limit, if the selection allows that, and compute waits as it must. */
ebb_schedule ebb_schedule_within_limit(const ebb_candidate_set *choice,
                                       const ebb_selection *selection, uint64_t limit_bytes);

#endif
