/* Simulates torch.utils.checkpoint, in its non-reentrant form, around each repeated layer. */
#ifndef EBB_TOOL_ALTERNATIVES_CHECKPOINTING_H
#define EBB_TOOL_ALTERNATIVES_CHECKPOINTING_H

#include "tool/alternatives/lifetimes.h"
#include "tool/alternatives/passes.h"

/* Edits the trace's stock lifetimes, and adds the time of each op that runs again to `added_ns`, by
 * op. Returns the most layers that one pass recomputes. That is 0 if none repeats, or if they save
 * nothing for the backward pass, as when the script checkpoints them already. */
size_t ebb_simulate_checkpointing(const ebb_passes *passes, ebb_lifetimes *lifetimes,
                                  double *added_ns);

#endif
