/* Merges into the reference step the block uses and no-swap reasons seen in the other steady
 * steps. */
#ifndef EBB_TOOL_STEPS_MERGE_STEPS_H
#define EBB_TOOL_STEPS_MERGE_STEPS_H

#include "tool/steps/step_index.h"

/* Adds to the reference step's index, from every steady step: possible uses found by scanning
 * launch arguments, uses of escaped blocks by launches from outside the framework, and uses of
 * blocks that outlive all the steps. An op stays replayable only if it is so in every step.
 * `sizes_bytes` is from ebb_plan_block_sizes.
 *
 * Returns a new array, by block, of the no-swap reasons of the block and its counterparts. */
uint8_t *ebb_merge_steady_steps(const ebb_trace *trace, const ebb_steps *steps,
                                const uint64_t *sizes_bytes, ebb_step_index *step_index);

#endif
