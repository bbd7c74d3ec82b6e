/* On the CPU a swap's system calls cost more than copying a small block, and a model with many
 * experts has little else to swap. So for a flexible plan, small blocks that are used at about the
 * same times form groups, and the swap strategies see each group as one block. Its members get the
 * same swaps and consecutive pages, which lets the runtime copy them together. */
#ifndef EBB_TOOL_EVICT_SWAP_GROUPS_H
#define EBB_TOOL_EVICT_SWAP_GROUPS_H

#include "tool/plan/plan.h"

typedef struct {
    const ebb_cycle *original; /* borrowed */
    /* A group's first block has the size, lifetime and uses of them all, and the rest are empty.
     * Everything else is the original's. */
    ebb_cycle cycle;
    uint32_t *leaders; /* by block: its group's first; NULL unless ebb_shares_copies */
} ebb_swap_groups;

/* The same cycle always gives the same groups. */
ebb_swap_groups ebb_group_blocks(const ebb_cycle *cycle);
void ebb_swap_groups_free(ebb_swap_groups *groups);

/* Turns a placed plan for the groups' cycle into one for the original, with the same step time. */
void ebb_ungroup_plan(const ebb_swap_groups *groups, ebb_plan *plan);

#endif
