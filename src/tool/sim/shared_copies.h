/* Under a flexible plan on the CPU, swaps that have the same times share their copies, and the
 * system calls of each copy take time from the program. */
#ifndef EBB_TOOL_SIM_SHARED_COPIES_H
#define EBB_TOOL_SIM_SHARED_COPIES_H

#include "tool/plan/plan.h"

typedef struct {
    ebb_swaps swaps;         /* one for all that have the same times */
    uint64_t *sizes_bytes;   /* by one of those: the whole pages of them all */
    uint32_t *index_of_swap; /* by one of the plan's swaps */
    double call_ns;          /* in a step */
} ebb_shared_copies;

ebb_shared_copies ebb_share_copies(const ebb_cycle *cycle, const ebb_swaps *swaps);
void ebb_shared_copies_free(ebb_shared_copies *shared);

/* The time for the calls of one copy out and one copy in. 0 unless ebb_shares_copies. */
double ebb_swap_call_ns(const ebb_cycle *cycle, uint64_t size_bytes);

#endif
