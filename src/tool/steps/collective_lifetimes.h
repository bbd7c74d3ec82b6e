/* A collective's buffer may be freed when a background thread finds that the work has ended, which
 * is at another op in every step. */
#ifndef EBB_TOOL_STEPS_COLLECTIVE_LIFETIMES_H
#define EBB_TOOL_STEPS_COLLECTIVE_LIFETIMES_H

#include "tool/steps/cycle.h"

/* Has each such block of a cycle, freshly folded from the stretch, live as long as it did in any
 * step with as many ops. */
void ebb_extend_collective_lifetimes(const ebb_trace *trace, ebb_event_range stretch,
                                     ebb_cycle *cycle);

#endif
