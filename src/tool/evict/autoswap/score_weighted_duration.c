/* AutoSwap's weighted duration of absence: the area under the load while the block is idle. */
#include "tool/evict/autoswap/selector.h"

static void score(ebb_candidate_set *choice, ebb_candidate_round round, double *scores) {
    for (size_t i = round.begin; i < round.end; i++)
        scores[i] = choice->candidates.at[i].area;
}

const ebb_selector ebb_selector_wdoa = {.name = "wdoa", .score = score};
