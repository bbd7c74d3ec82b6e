/* How many bytes a cycle keeps in device memory and in host memory, given its swaps. */
#ifndef EBB_TOOL_SIM_MEMORY_LOADS_H
#define EBB_TOOL_SIM_MEMORY_LOADS_H

#include "tool/plan/plan.h"

/* A new array of the requested bytes resident at each tick. */
int64_t *ebb_resident_loads(const ebb_cycle *cycle, const ebb_swaps *swaps);

/* A new array of the bytes that the program itself holds at each tick of a plan's step. */
int64_t *ebb_live_loads(const ebb_plan *plan);

/* The peak of the resident bytes. With `rounded`, sizes are rounded up to the alignment, or to
 * whole pages for swapped and dropped blocks. */
uint64_t ebb_resident_peak_bytes(const ebb_cycle *cycle, const ebb_swaps *swaps, bool rounded);

/* The most swapped-out bytes at once. */
uint64_t ebb_host_peak_bytes(const ebb_cycle *cycle, const ebb_swaps *swaps);

#endif
