/* The simulator: a cycle replayed in time, with one compute stream and one copy channel each way.
 * It scores every strategy and draws every plot. */
#ifndef EBB_SIM_REPLAY_H
#define EBB_SIM_REPLAY_H

#include "plan/plan.h"

/* The long-run mean step. Where the steps never settle into a pattern, an upper bound on it.
 * If starts_ns is given, it gets what ebb_op_starts gives, stalls included, for the last step. */
double ebb_replay(const ebb_cycle *cycle, const ebb_swaps *swaps, const ebb_link *link,
                  double *starts_ns);

/* A new array of the requested bytes resident at each tick. */
int64_t *ebb_resident_loads(const ebb_cycle *cycle, const ebb_swaps *swaps);

/* The most of those; with `rounded`, of the bytes that alignment and whole pages make of them. */
uint64_t ebb_resident_peak_bytes(const ebb_cycle *cycle, const ebb_swaps *swaps, bool rounded);

/* The most bytes in slow memory at once. */
uint64_t ebb_host_peak_bytes(const ebb_cycle *cycle, const ebb_swaps *swaps);

#endif
