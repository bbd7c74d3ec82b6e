/* Finds the largest size that each of the reference step's allocations had in any step. */
#ifndef EBB_TOOL_STEPS_MAX_SIZES_H
#define EBB_TOOL_STEPS_MAX_SIZES_H

#include "tool/steps/steps.h"

/* Returns a new array, by block, of the size to plan for. A block and its counterparts in other
 * steps all get the same size; any other block keeps its own. */
uint64_t *ebb_max_block_sizes(const ebb_trace *trace, const ebb_steps *steps);

#endif
