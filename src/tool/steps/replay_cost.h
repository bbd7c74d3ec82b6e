/* The time that the simulator charges for replaying an op. */
#ifndef EBB_TOOL_STEPS_REPLAY_COST_H
#define EBB_TOOL_STEPS_REPLAY_COST_H

#include "tool/steps/dataflow.h"

/* The op's own time, and for a plan that can be run, what the runtime adds to it. `flow` must have
 * the op's operands. */
int64_t ebb_replay_cost_ns(const ebb_cycle *cycle, const ebb_dataflow *flow, uint32_t op);

/* What a step costs more once it has any replay, however many. */
int64_t ebb_lineage_cost_ns(const ebb_cycle *cycle);

#endif
