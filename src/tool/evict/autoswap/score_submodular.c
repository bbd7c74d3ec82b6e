/* The `swdoa` strategy, AutoSwap's submodular `wdoa`: take the candidate with the largest area,
 * subtract its block from the load, and measure the rest again. A candidate's score is its area
 * when taken. O(n^2) per round. */
#include "tool/evict/autoswap/selector.h"

typedef struct {
    size_t index;
    uint32_t from, to;
} unscored;

static int64_t ticks_in_common(const unscored *a, const unscored *b, int64_t ticks) {
    int64_t budget_independent = 0;
    for (int64_t shift = -ticks; shift <= ticks; shift += ticks) {
        int64_t length = EBB_MIN(a->to, b->to + shift) - EBB_MAX(a->from, b->from + shift);
        budget_independent += EBB_MAX(length, 0);
    }
    return budget_independent;
}

static void score(ebb_candidate_set *set, ebb_candidate_round round, double *scores) {
    size_t count = round.end - round.begin;
    unscored *rest = EBB_NEW(unscored, count);
    for (size_t i = 0; i < count; i++) {
        const ebb_swap_candidate *candidate = &set->candidates.at[rest[i].index = round.begin + i];
        ebb_swap_candidate_ticks(set->cycle, candidate, &rest[i].from, &rest[i].to);
        scores[rest[i].index] = candidate->area;
    }
    while (count > 1 && (count < 1000 || ebb_now_ns() < set->deadline_ns)) {
        size_t best = 0;
        for (size_t i = 1; i < count; i++)
            best = scores[rest[i].index] > scores[rest[best].index] ? i : best;
        unscored taken = rest[best];
        rest[best] = rest[--count];
        double size_bytes = (double)set->candidates.at[taken.index].size_bytes;
        for (size_t i = 0; i < count; i++)
            scores[rest[i].index] -=
                size_bytes * (double)ticks_in_common(&taken, &rest[i], set->cycle->tick_count);
    }
    free(rest);
}

const ebb_selector ebb_selector_swdoa = {.name = "swdoa", .score = score};
