/* The `bayes` strategy, from AutoSwap: a weighted sum of the four standardised scores, with the
 * weights that give the shortest step at this limit. Tries each score alone, then 20 weightings
 * that a Gaussian process suggests. Costs up to 24 simulations. */
#include "tool/evict/autoswap/gaussian_process.h"
#include "tool/evict/autoswap/scheduler.h"

#include <math.h>

#define KAPPA 5.0

static void add_standardised(ebb_candidate_round round, const double *part, double weight,
                             double *scores) {
    double count = (double)(round.end - round.begin), mean = 0, variance = 0;
    for (size_t i = round.begin; i < round.end; i++)
        mean += part[i] / count;
    for (size_t i = round.begin; i < round.end; i++)
        variance += (part[i] - mean) * (part[i] - mean) / count;
    for (size_t i = round.begin; variance > 0 && i < round.end; i++)
        scores[i] += weight * (part[i] - mean) / sqrt(variance);
}

static void mix(ebb_candidate_set *set, const ebb_gp_point *weights, double *scores) {
    const ebb_selector *parts[EBB_GP_DIMENSIONS] = {&ebb_selector_aoa, &ebb_selector_doa,
                                                    &ebb_selector_wdoa, &ebb_selector_swdoa};
    for (size_t i = 0; i < set->candidates.count; i++)
        scores[i] = 0;
    for (size_t part = 0; part < EBB_GP_DIMENSIONS; part++)
        EBB_EACH (round, set->rounds)
            add_standardised(*round, ebb_selector_scores(set, parts[part]), weights->at[part],
                             scores);
}

static double step_ns_with(const ebb_candidate_set *set, const double *scores,
                           uint64_t limit_bytes) {
    ebb_selection selection = ebb_select_by_score(set, scores, limit_bytes);
    ebb_schedule schedule = ebb_schedule_within_limit(set, &selection, limit_bytes);
    free(selection.at);
    free(schedule.swaps.at);
    return schedule.step_ns;
}

static void tune(ebb_candidate_set *set, uint64_t limit_bytes, uint64_t seed, double *scores) {
    ebb_gp_samples samples = {0};
    size_t best = 0;
    do {
        ebb_gp_point *weights = &samples.points[samples.count];
        if (samples.count < EBB_GP_DIMENSIONS)
            weights->at[samples.count] = 1;
        else
            *weights = ebb_gp_suggest(&samples, KAPPA, &seed);
        mix(set, weights, scores);
        samples.costs[samples.count] = step_ns_with(set, scores, limit_bytes);
        if (samples.costs[samples.count] < samples.costs[best])
            best = samples.count;
    } while (++samples.count < EBB_GP_MAX_SAMPLES &&
             samples.costs[best] > (double)set->cycle->step_ns + 0.5 &&
             ebb_now_ns() < set->deadline_ns);
    mix(set, &samples.points[best], scores);
}

const ebb_selector ebb_selector_bayes = {.name = "bayes", .tune = tune};
