/* AutoSwap's duration of absence: how long a block is idle, less its two copies. O(1) each. */
#include "tool/evict/autoswap/selector.h"

static void score(ebb_candidate_set *choice, ebb_candidate_round round, double *scores) {
    for (size_t i = round.begin; i < round.end; i++) {
        const ebb_swap_candidate *c = &choice->candidates.at[i];
        scores[i] = c->idle_ns - ebb_copy_ns(&choice->link, EBB_OUT, c->size_bytes) -
                    ebb_copy_ns(&choice->link, EBB_IN, c->size_bytes);
    }
}

const ebb_selector ebb_selector_doa = {.name = "doa", .score = score};
