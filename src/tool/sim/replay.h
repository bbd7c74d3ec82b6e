/* The simulator: a cycle replayed in time, with one compute stream and one copy channel each way.
 * The program's own copies wait in those channels too. It scores every strategy and draws every
 * plot. */
#ifndef EBB_TOOL_SIM_REPLAY_H
#define EBB_TOOL_SIM_REPLAY_H

#include "tool/plan/plan.h"

/* From the beginning of the step in which the copy is awaited. */
typedef struct {
    double begin_ns, end_ns;
} ebb_copy_times;

/* The last step of a replay. The arrays are the caller's. */
typedef struct {
    double *starts_ns;      /* what ebb_op_starts gives, stalls included */
    ebb_copy_times *copies; /* two a swap, by ebb_direction; may be NULL */
} ebb_replay_times;

/* The long-run mean step. Where the steps never settle into a pattern, an upper bound on it. The
 * timeline may be NULL. */
double ebb_replay(const ebb_cycle *cycle, const ebb_swaps *swaps, const ebb_link *link,
                  const ebb_replay_times *timeline);

/* A new array of the requested bytes resident at each tick. */
int64_t *ebb_resident_loads(const ebb_cycle *cycle, const ebb_swaps *swaps);

/* The most of those; with `rounded`, of the bytes that alignment and whole pages make of them. */
uint64_t ebb_resident_peak_bytes(const ebb_cycle *cycle, const ebb_swaps *swaps, bool rounded);

/* The most bytes in slow memory at once. */
uint64_t ebb_host_peak_bytes(const ebb_cycle *cycle, const ebb_swaps *swaps);

#endif
