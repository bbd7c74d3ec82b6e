/* Simulates running each pass twice on half the batch, and adding up the gradients. */
#ifndef EBB_TOOL_ALTERNATIVES_HALF_BATCH_H
#define EBB_TOOL_ALTERNATIVES_HALF_BATCH_H

#include "tool/alternatives/lifetimes.h"
#include "tool/alternatives/passes.h"

/* Edits the trace's stock lifetimes, and adds to `added_ns`, by op, the work that does not shrink
 * with the batch. That is a low estimate, since smaller kernels also use a device less well. */
void ebb_simulate_half_batch(const ebb_passes *passes, ebb_lifetimes *lifetimes, double *added_ns);

#endif
