/* What differs between steady steps, gathered onto the model step. */
#ifndef EBB_TOOL_STEPS_MERGE_STEPS_H
#define EBB_TOOL_STEPS_MERGE_STEPS_H

#include "tool/steps/step_index.h"

/* Adds to the model's reading the doubtful hits of every steady step, their foreign launches' uses
 * of escaped blocks, and their uses of blocks that outlast them. The sizes are the envelope's.
 * Returns a new array, by block, of the reasons to stay that it or its counterpart in another
 * steady step has. */
uint8_t *ebb_merge_steady_steps(const ebb_trace *trace, const ebb_steps *steps,
                                const uint64_t *sizes_bytes, ebb_step_index *reading);

#endif
