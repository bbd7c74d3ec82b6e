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

/* When the op before this one ends. As in a swap, `op` may count on into later steps. */
static inline double ebb_ready_ns(const ebb_cycle *cycle, const ebb_replay_times *times,
                                  uint32_t op) {
    return ebb_start_ns(times->starts_ns, cycle->ops.count, op - 1) +
           (double)cycle->ops.at[(op - 1) % cycle->ops.count].duration_ns;
}

/* A copy's times, in the step that its swap's op numbers refer to. */
static inline ebb_copy_times ebb_times_of_copy(const ebb_cycle *cycle,
                                               const ebb_replay_times *times,
                                               const ebb_swaps *swaps, size_t index,
                                               ebb_direction direction) {
    size_t count = cycle->ops.count;
    uint32_t by = direction == EBB_OUT ? swaps->at[index].out_by : swaps->at[index].in_by;
    double shift_ns = ebb_start_ns(times->starts_ns, count, by) - times->starts_ns[by % count];
    ebb_copy_times copy = times->copies[2 * index + direction];
    return (ebb_copy_times){copy.begin_ns + shift_ns, copy.end_ns + shift_ns};
}

#endif
