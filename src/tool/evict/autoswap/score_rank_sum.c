/* AutoSwap's majority vote: the lowest sum of the ranks by idle time, AOA and WDOA. O(n log n). */
#include "tool/evict/autoswap/selector.h"

static void score(ebb_candidate_set *choice, ebb_candidate_round round, double *scores) {
    double *idle_ns = EBB_NEW(double, round.end);
    uint32_t *order = EBB_NEW(uint32_t, round.end);
    for (size_t i = round.begin; i < round.end; i++)
        idle_ns[i] = choice->candidates.at[i].idle_ns;
    const double *voters[] = {idle_ns, ebb_selector_scores(choice, &ebb_selector_aoa),
                              ebb_selector_scores(choice, &ebb_selector_wdoa)};
    for (size_t voter = 0; voter < EBB_LENGTH(voters); voter++) {
        ebb_order_by_score(choice, round, voters[voter], order);
        for (size_t rank = round.begin; rank < round.end; rank++)
            scores[order[rank]] -= (double)rank;
    }
    free(idle_ns);
    free(order);
}

const ebb_selector ebb_selector_rank_sum = {.name = "vote", .score = score};
