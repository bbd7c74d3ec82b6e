/* The copy scheduler: when each selected block leaves and returns. */
#ifndef EBB_SWAP_SCHEDULE_H
#define EBB_SWAP_SCHEDULE_H

#include "swap/select.h"
#include "swap/tighten.h"

/* Compute never waits, so the limit may be missed. Blocks that cannot be away in time stay. */
ebb_schedule ebb_no_overhead(const ebb_choice *choice, const ebb_selection *selection);

/* The load keeps within the limit, if the selection allows that, and compute waits as it must. */
ebb_schedule ebb_stick_to_limit(const ebb_choice *choice, const ebb_selection *selection,
                                uint64_t limit_bytes);

#endif
