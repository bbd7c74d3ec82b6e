/* The `wdoa` strategy, AutoSwap's weighted duration of absence: the area under the load curve while
 * the block is idle. O(n). */
#include "tool/evict/autoswap/selector.h"

static void score(ebb_candidate_set *set, ebb_candidate_round round, double *scores) {
    for (size_t i = round.begin; i < round.end; i++)
        scores[i] = set->candidates.at[i].area;
}

const ebb_selector ebb_selector_wdoa = {.name = "wdoa", .score = score};
