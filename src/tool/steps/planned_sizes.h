/* Finds the size to plan for each of the reference step's allocations, from its sizes in all steps.
 */
#ifndef EBB_TOOL_STEPS_PLANNED_SIZES_H
#define EBB_TOOL_STEPS_PLANNED_SIZES_H

#include "tool/steps/steps.h"

/* A block and its counterparts in other steps all get the same entries. */
typedef struct {
    uint64_t *bytes;    /* by block: its largest size, or if it varies apart its usual one */
    bool *varies_apart; /* by block: from the others, so that they are never all at their largest */
    bool flexible;      /* the steps differ enough to need a flexible plan */
} ebb_planned_sizes;

ebb_planned_sizes ebb_plan_block_sizes(const ebb_trace *trace, const ebb_steps *steps);
void ebb_planned_sizes_free(ebb_planned_sizes *sizes);

#endif
