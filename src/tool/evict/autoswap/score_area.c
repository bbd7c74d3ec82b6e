/* The `aoa` strategy, AutoSwap's area of absence: the duration of absence times the size. A
 * negative duration is divided by the size instead, so that the larger block still comes first.
 * O(n). */
#include "tool/evict/autoswap/selector.h"

static void score(ebb_candidate_set *set, ebb_candidate_round round, double *scores) {
    const double *absences_ns = ebb_selector_scores(set, &ebb_selector_doa);
    for (size_t i = round.begin; i < round.end; i++) {
        double size_bytes = (double)set->candidates.at[i].size_bytes;
        scores[i] = absences_ns[i] >= 0 ? absences_ns[i] * size_bytes : absences_ns[i] / size_bytes;
    }
}

const ebb_selector ebb_selector_aoa = {.name = "aoa", .score = score};
