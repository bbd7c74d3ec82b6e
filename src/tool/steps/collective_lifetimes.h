/* Extends the planned lifetimes of collectives' buffers. A background thread frees one when it sees
 * that the collective has ended, which is at a different op in every step. */
#ifndef EBB_TOOL_STEPS_COLLECTIVE_LIFETIMES_H
#define EBB_TOOL_STEPS_COLLECTIVE_LIFETIMES_H

#include "tool/steps/cycle.h"

/* Gives each such block the longest lifetime that it had in any step with the same number of ops.
 * The cycle must have just been built from `range`. */
void ebb_extend_collective_lifetimes(const ebb_trace *trace, ebb_event_range range,
                                     ebb_cycle *cycle);

#endif
