#include "tool/evict/autoswap/gaussian_process.h"

#include "base/numbers.h"

#include <math.h>

enum { PROBES = 256 };

typedef struct {
    double lower[EBB_GP_MAX_SAMPLES]
                [EBB_GP_MAX_SAMPLES]; /* the Cholesky factor of the covariance */
    size_t count;
} factor;

/* Matern 5/2, with unit length. */
static double covariance(const ebb_gp_point *a, const ebb_gp_point *b) {
    double squares = 0;
    for (size_t i = 0; i < EBB_GP_DIMENSIONS; i++)
        squares += (a->at[i] - b->at[i]) * (a->at[i] - b->at[i]);
    double distance = sqrt(5 * squares);
    return (1 + distance + distance * distance / 3) * exp(-distance);
}

/* Solves lower * x = vector in place, and returns the squared length of x. */
static double solve(const factor *f, double *vector) {
    double squares = 0;
    for (size_t i = 0; i < f->count; i++) {
        for (size_t k = 0; k < i; k++)
            vector[i] -= f->lower[i][k] * vector[k];
        vector[i] /= f->lower[i][i];
        squares += vector[i] * vector[i];
    }
    return squares;
}

/* Returns the variance that the factor's samples leave at a point. */
static double project(const factor *f, const ebb_gp_samples *samples, const ebb_gp_point *point,
                      double *row) {
    for (size_t i = 0; i < f->count; i++)
        row[i] = covariance(point, &samples->points[i]);
    double variance = 1 - solve(f, row);
    return EBB_MAX(variance, 0);
}

ebb_gp_point ebb_gp_suggest(const ebb_gp_samples *samples, double kappa, uint64_t *random) {
    factor f = {0};
    double costs[EBB_GP_MAX_SAMPLES] = {0}, mean = 0, variance = 0, count = (double)samples->count;
    for (; f.count < samples->count; f.count++) {
        double *row = f.lower[f.count];
        row[f.count] = sqrt(project(&f, samples, &samples->points[f.count], row) + 1e-6);
        mean += samples->costs[f.count] / count;
    }
    for (size_t i = 0; i < f.count; i++) {
        costs[i] = samples->costs[i] - mean;
        variance += costs[i] * costs[i] / count;
    }
    solve(&f, costs);
    double scale = variance > 0 ? sqrt(variance) : 1, lowest = INFINITY;
    ebb_gp_point best = {0};
    for (int probe = 0; probe < PROBES; probe++) {
        ebb_gp_point point;
        for (size_t i = 0; i < EBB_GP_DIMENSIONS; i++)
            point.at[i] = 2 * ebb_random_unit(random) - 1;
        double row[EBB_GP_MAX_SAMPLES],
            bound = -kappa * scale * sqrt(project(&f, samples, &point, row));
        for (size_t i = 0; i < f.count; i++)
            bound += row[i] * costs[i];
        if (bound < lowest) {
            lowest = bound;
            best = point;
        }
    }
    return best;
}
