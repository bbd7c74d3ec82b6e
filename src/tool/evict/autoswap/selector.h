/* Selection strategies: which candidates to swap so that the load stays within a limit. */
#ifndef EBB_TOOL_EVICT_AUTOSWAP_SELECTOR_H
#define EBB_TOOL_EVICT_AUTOSWAP_SELECTOR_H

#include "tool/evict/autoswap/candidates.h"

typedef struct {
    const char *name;
    /* Exactly one of these is set. Both fill in scores by candidate, the best highest: `score`
     * those of one round, whatever the limit; `tune` all of them, for one limit. */
    void (*score)(ebb_candidate_set *choice, ebb_candidate_round round, double *scores);
    void (*tune)(ebb_candidate_set *choice, uint64_t limit_bytes, uint64_t seed, double *scores);
} ebb_selector;

extern const ebb_selector ebb_selector_doa, ebb_selector_aoa, ebb_selector_wdoa, ebb_selector_swdoa,
    ebb_selector_rank_sum, ebb_selector_bayes;
extern const ebb_selector *const ebb_selectors[EBB_SELECTOR_COUNT];

/* The scores of a selector that has `score`. The choice keeps them. */
const double *ebb_selector_scores(ebb_candidate_set *choice, const ebb_selector *selector);

/* Writes a round's candidate numbers to order[begin, end), by falling score. */
void ebb_order_by_score(const ebb_candidate_set *choice, ebb_candidate_round round,
                        const double *scores, uint32_t *order);

typedef EBB_VEC(uint32_t) ebb_selection; /* candidate numbers, as they were chosen */

/* Takes candidates in order until the load is within the limit or they run out. */
ebb_selection ebb_select_by_score(const ebb_candidate_set *choice, const double *scores,
                                  uint64_t limit_bytes);

/* Drops the candidates that the limit can do without, the last chosen first. */
void ebb_selection_prune(const ebb_candidate_set *choice, ebb_selection *selection,
                         uint64_t limit_bytes);

/* The loads by op with a selection away for the whole of its gaps. */
ebb_load_tree ebb_selection_loads(const ebb_candidate_set *choice, const ebb_selection *selection);

#endif
