/* The interface and table of the score-based selection strategies, which choose the blocks to swap
 * so that the load (resident bytes) stays within a limit. */
#ifndef EBB_TOOL_EVICT_AUTOSWAP_SELECTOR_H
#define EBB_TOOL_EVICT_AUTOSWAP_SELECTOR_H

#include "tool/evict/autoswap/candidates.h"

typedef struct {
    const char *name;
    /* Set exactly one. Both fill in scores by candidate, higher being better: `score` for one round
     * and any limit, `tune` for all rounds and one limit. */
    void (*score)(ebb_candidate_set *set, ebb_candidate_round round, double *scores);
    void (*tune)(ebb_candidate_set *set, uint64_t limit_bytes, uint64_t seed, double *scores);
    /* Every selector is scheduled by AutoSwap's two modes, and its plans compete with the search's.
     * With this set, the search also tries its selection as a starting solution at each load limit,
     * then schedules and anneals it. Needs `score`. It changes the default plan, so the published
     * selectors leave it unset. */
    bool seeds_search;
} ebb_selector;

extern const ebb_selector ebb_selector_doa, ebb_selector_aoa, ebb_selector_wdoa, ebb_selector_swdoa,
    ebb_selector_rank_sum, ebb_selector_bayes;
extern const ebb_selector *const ebb_selectors[EBB_SELECTOR_COUNT];

/* The scores of a registered selector that has `score`, cached in the set. */
const double *ebb_selector_scores(ebb_candidate_set *set, const ebb_selector *selector);

/* Writes a round's candidate indices to order[begin, end), highest score first. */
void ebb_order_by_score(const ebb_candidate_set *set, ebb_candidate_round round,
                        const double *scores, uint32_t *order);

typedef EBB_VEC(uint32_t) ebb_selection; /* candidate indices, in the order chosen */

/* Takes candidates in score order until the load is within the limit or they run out. */
ebb_selection ebb_select_by_score(const ebb_candidate_set *set, const double *scores,
                                  uint64_t limit_bytes);

/* Drops the candidates that are not needed to meet the limit, last chosen first. */
void ebb_selection_prune(const ebb_candidate_set *set, ebb_selection *selection,
                         uint64_t limit_bytes);

/* The load at each op with every selected block swapped out for its whole interval. */
ebb_load_tree ebb_selection_loads(const ebb_candidate_set *set, const ebb_selection *selection);

#endif
