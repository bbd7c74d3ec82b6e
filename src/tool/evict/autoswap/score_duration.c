/* The `doa` strategy, AutoSwap's duration of absence: idle time minus both copy times. O(n). */
#include "tool/evict/autoswap/selector.h"

static void score(ebb_candidate_set *set, ebb_candidate_round round, double *scores) {
    for (size_t i = round.begin; i < round.end; i++) {
        const ebb_swap_candidate *c = &set->candidates.at[i];
        scores[i] = c->idle_ns - ebb_copy_ns(&set->link, EBB_OUT, c->size_bytes) -
                    ebb_copy_ns(&set->link, EBB_IN, c->size_bytes);
    }
}

const ebb_selector ebb_selector_doa = {.name = "doa", .score = score};
