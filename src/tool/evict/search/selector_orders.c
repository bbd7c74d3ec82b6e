#include "tool/evict/search/selector_orders.h"

#include <assert.h>

static uint64_t interval_key(uint32_t block, uint32_t first_op) {
    return (uint64_t)block << 32 | first_op;
}

/* Both list the idle time after each use of a swappable block, so every candidate is an interval.
 */
static void candidates_to_intervals(const ebb_eviction_problem *problem,
                                    const ebb_candidate_set *set, ebb_interval_order *order) {
    ebb_map indices = {0};
    for (uint32_t i = 0; i < problem->intervals.count; i++) {
        const ebb_evictable_interval *interval = &problem->intervals.at[i];
        ebb_map_put(&indices, interval_key(interval->block, interval->from + interval->shift), i);
    }
    EBB_EACH (index, *order) {
        const ebb_swap_candidate *candidate = &set->candidates.at[*index];
        *index = ebb_map_get(&indices, interval_key(candidate->block, candidate->ops.after + 1));
        assert(*index != EBB_NONE);
    }
    ebb_map_free(&indices);
}

static ebb_interval_order order_by(const ebb_eviction_problem *problem,
                                   const ebb_selector *selector, int64_t deadline_ns) {
    assert(selector->score);
    ebb_candidate_set set;
    ebb_candidate_set_init(&set, problem->cycle, &problem->link, deadline_ns);
    double *scores = EBB_NEW(double, set.candidates.count);
    ebb_interval_order order = {0};
    EBB_RESERVE(order, set.candidates.count);
    order.count = set.candidates.count;
    EBB_EACH (round, set.rounds) {
        selector->score(&set, *round, scores);
        ebb_order_by_score(&set, *round, scores, order.at);
    }
    candidates_to_intervals(problem, &set, &order);
    free(scores);
    ebb_candidate_set_free(&set);
    return order;
}

void ebb_add_selector_orders(ebb_eviction_problem *problem, const ebb_selector *const *selectors,
                             size_t selector_count, int64_t deadline_ns) {
    for (size_t i = 0; i < selector_count; i++)
        if (selectors[i]->seeds_search)
            EBB_PUSH(problem->selector_orders, order_by(problem, selectors[i], deadline_ns));
}
