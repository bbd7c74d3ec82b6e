/* AutoSwap's submodular WDOA: take the largest area, lower the load by that block, and measure the
 * rest again. A candidate keeps the area that it had when it was taken. O(n^2) in a round. */
#include "tool/evict/autoswap/selector.h"

typedef struct {
    size_t index;
    uint32_t from, to;
} waiting;

static int64_t ticks_in_common(const waiting *a, const waiting *b, int64_t ticks) {
    int64_t common = 0;
    for (int64_t shift = -ticks; shift <= ticks; shift += ticks) {
        int64_t length = EBB_MIN(a->to, b->to + shift) - EBB_MAX(a->from, b->from + shift);
        common += EBB_MAX(length, 0);
    }
    return common;
}

static void score(ebb_candidate_set *choice, ebb_candidate_round round, double *scores) {
    size_t count = round.end - round.begin;
    waiting *rest = EBB_NEW(waiting, count);
    for (size_t i = 0; i < count; i++) {
        const ebb_swap_candidate *candidate =
            &choice->candidates.at[rest[i].index = round.begin + i];
        ebb_swap_candidate_ticks(choice->cycle, candidate, &rest[i].from, &rest[i].to);
        scores[rest[i].index] = candidate->area;
    }
    while (count > 1 && (count < 1000 || ebb_now_ns() < choice->deadline_ns)) {
        size_t best = 0;
        for (size_t i = 1; i < count; i++)
            best = scores[rest[i].index] > scores[rest[best].index] ? i : best;
        waiting taken = rest[best];
        rest[best] = rest[--count];
        double size_bytes = (double)choice->candidates.at[taken.index].size_bytes;
        for (size_t i = 0; i < count; i++)
            scores[rest[i].index] -=
                size_bytes * (double)ticks_in_common(&taken, &rest[i], choice->cycle->tick_count);
    }
    free(rest);
}

const ebb_selector ebb_selector_swdoa = {.name = "swdoa", .score = score};
