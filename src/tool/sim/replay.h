/* The simulator: replays a cycle and its swaps in time, with one compute stream and one copy
 * channel in each direction. The program's own copies use the same channels. It gives every plan's
 * predicted step time. */
#ifndef EBB_TOOL_SIM_REPLAY_H
#define EBB_TOOL_SIM_REPLAY_H

#include "tool/plan/plan.h"

/* Relative to the start of the step in which the copy is awaited. */
typedef struct {
    double begin_ns, end_ns;
} ebb_copy_times;

/* The times of a replay's last step. The caller provides the arrays. */
typedef struct {
    double *starts_ns;      /* as ebb_op_starts, with stalls included */
    ebb_copy_times *copies; /* two for each swap, by direction; may be NULL */
} ebb_replay_times;

/* Returns the long-run mean step time, or an upper bound on it if the steps never settle into a
 * pattern. `times` may be NULL. */
double ebb_replay(const ebb_cycle *cycle, const ebb_swaps *swaps, const ebb_link *link,
                  const ebb_replay_times *times);

#endif
