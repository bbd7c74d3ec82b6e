/* A Gaussian process over [-1, 1]^4, for minimising a cost that is dear to evaluate. */
#ifndef EBB_TOOL_EVICT_AUTOSWAP_GAUSSIAN_PROCESS_H
#define EBB_TOOL_EVICT_AUTOSWAP_GAUSSIAN_PROCESS_H

#include <stddef.h>
#include <stdint.h>

#define EBB_DIMENSIONS 4
#define EBB_MAX_SAMPLES 24

typedef struct {
    double at[EBB_DIMENSIONS];
} ebb_point;

typedef struct {
    ebb_point points[EBB_MAX_SAMPLES];
    double costs[EBB_MAX_SAMPLES];
    size_t count; /* at least 1 */
} ebb_samples;

/* Of some random points, the one whose cost has the lowest confidence bound: the predicted mean
 * less kappa deviations. */
ebb_point ebb_surrogate_suggest(const ebb_samples *samples, double kappa, uint64_t *random);

#endif
