/* The largest size seen of each of the model step's allocations. */
#ifndef EBB_TOOL_STEPS_MAX_SIZES_H
#define EBB_TOOL_STEPS_MAX_SIZES_H

#include "tool/steps/steps.h"

/* A new array, by block, of the size to plan for. The blocks that stand in other steps where one
 * does in the model all get the same, and any other block keeps its own. */
uint64_t *ebb_max_block_sizes(const ebb_trace *trace, const ebb_steps *steps);

#endif
