#include "tool/evict/autoswap/selector.h"

/* The slowest goes last, because the planner starts them from the end. */
const ebb_selector *const ebb_selectors[] = {&ebb_selector_doa,      &ebb_selector_aoa,
                                             &ebb_selector_wdoa,     &ebb_selector_swdoa,
                                             &ebb_selector_rank_sum, &ebb_selector_bayes};

const double *ebb_selector_scores(ebb_candidate_set *set, const ebb_selector *selector) {
    size_t index = 0;
    while (ebb_selectors[index] != selector)
        index++;
    if (!set->scores[index]) {
        set->scores[index] = EBB_NEW(double, set->candidates.count);
        EBB_EACH (round, set->rounds)
            selector->score(set, *round, set->scores[index]);
    }
    return set->scores[index];
}

typedef struct {
    const ebb_swap_candidate *candidates;
    const double *scores;
} score_order;

static int by_score_then_longest_idle(const void *left, const void *right, void *context) {
    const score_order *r = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    EBB_ORDER_BY(r->scores[b], r->scores[a]);
    EBB_ORDER_BY(r->candidates[b].peak_op - r->candidates[b].ops.after,
                 r->candidates[a].peak_op - r->candidates[a].ops.after);
    return EBB_COMPARE(a, b);
}

void ebb_order_by_score(const ebb_candidate_set *set, ebb_candidate_round round,
                        const double *scores, uint32_t *order) {
    for (size_t i = round.begin; i < round.end; i++)
        order[i] = (uint32_t)i;
    qsort_r(order + round.begin, round.end - round.begin, sizeof *order, by_score_then_longest_idle,
            &(score_order){set->candidates.at, scores});
}

static void add_over_interval(ebb_load_tree *loads, const ebb_swap_candidate *candidate,
                              int64_t sign) {
    ebb_load_tree_add(loads, candidate->ops.after + 1, candidate->ops.before,
                      sign * (int64_t)candidate->size_bytes);
}

ebb_selection ebb_select_by_score(const ebb_candidate_set *set, const double *scores,
                                  uint64_t limit_bytes) {
    ebb_load_tree loads = ebb_load_tree_copy(&set->loads);
    ebb_selection chosen = {0};
    EBB_RESERVE(chosen, set->candidates.count);
    const ebb_candidate_round *round = set->rounds.at;
    for (;
         chosen.count < set->candidates.count && ebb_load_tree_peak(&loads) > (int64_t)limit_bytes;
         chosen.count++) {
        if (chosen.count == round->end)
            round++;
        if (chosen.count == round->begin)
            ebb_order_by_score(set, *round, scores, chosen.at);
        add_over_interval(&loads, &set->candidates.at[chosen.at[chosen.count]], -1);
    }
    ebb_load_tree_free(&loads);
    return chosen;
}

ebb_load_tree ebb_selection_loads(const ebb_candidate_set *set, const ebb_selection *selection) {
    ebb_load_tree loads = ebb_load_tree_copy(&set->loads);
    EBB_EACH (index, *selection)
        add_over_interval(&loads, &set->candidates.at[*index], -1);
    return loads;
}

void ebb_selection_prune(const ebb_candidate_set *set, ebb_selection *selection,
                         uint64_t limit_bytes) {
    ebb_load_tree loads = ebb_selection_loads(set, selection);
    for (size_t i = selection->count; i-- > 0;) {
        const ebb_swap_candidate *c = &set->candidates.at[selection->at[i]];
        int64_t room_bytes = (int64_t)limit_bytes - (int64_t)c->size_bytes;
        if (ebb_load_tree_first_above(&loads, c->ops.after + 1, c->ops.before, room_bytes) ==
            c->ops.before) {
            add_over_interval(&loads, c, 1);
            selection->at[i] = EBB_NONE;
        }
    }
    size_t kept = 0;
    EBB_EACH (index, *selection)
        if (*index != EBB_NONE)
            selection->at[kept++] = *index;
    selection->count = kept;
    ebb_load_tree_free(&loads);
}
