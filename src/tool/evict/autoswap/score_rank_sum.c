/* The `vote` strategy, AutoSwap's majority vote: rank the candidates by idle time, by `aoa` and by
 * `wdoa`, and prefer the lowest sum of ranks. O(n log n). */
#include "tool/evict/autoswap/selector.h"

static void score(ebb_candidate_set *set, ebb_candidate_round round, double *scores) {
    double *idle_ns = EBB_NEW(double, round.end);
    uint32_t *order = EBB_NEW(uint32_t, round.end);
    for (size_t i = round.begin; i < round.end; i++)
        idle_ns[i] = set->candidates.at[i].idle_ns;
    const double *criteria[] = {idle_ns, ebb_selector_scores(set, &ebb_selector_aoa),
                                ebb_selector_scores(set, &ebb_selector_wdoa)};
    for (size_t criterion = 0; criterion < EBB_LENGTH(criteria); criterion++) {
        ebb_order_by_score(set, round, criteria[criterion], order);
        for (size_t rank = round.begin; rank < round.end; rank++)
            scores[order[rank]] -= (double)rank;
    }
    free(idle_ns);
    free(order);
}

const ebb_selector ebb_selector_rank_sum = {.name = "vote", .score = score};
