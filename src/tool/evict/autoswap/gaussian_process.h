/* Bayesian optimisation with a Gaussian process over [-1, 1]^4, to minimise an expensive
 * function. */
#ifndef EBB_TOOL_EVICT_AUTOSWAP_GAUSSIAN_PROCESS_H
#define EBB_TOOL_EVICT_AUTOSWAP_GAUSSIAN_PROCESS_H

#include <stddef.h>
#include <stdint.h>

#define EBB_GP_DIMENSIONS 4
#define EBB_GP_MAX_SAMPLES 24

typedef struct {
    double at[EBB_GP_DIMENSIONS];
} ebb_gp_point;

typedef struct {
    ebb_gp_point points[EBB_GP_MAX_SAMPLES];
    double costs[EBB_GP_MAX_SAMPLES];
    size_t count; /* at least 1 */
} ebb_gp_samples;

/* Among random points, the one with the lowest confidence bound: the predicted mean cost minus
 * kappa standard deviations. */
ebb_gp_point ebb_gp_suggest(const ebb_gp_samples *samples, double kappa, uint64_t *random);

#endif
