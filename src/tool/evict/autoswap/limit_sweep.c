#include "tool/evict/autoswap/limit_sweep.h"

#include "tool/evict/autoswap/scheduler.h"
#include "tool/evict/lengthen_swaps.h"

enum {
    COARSE_STEPS = 16, /* a power of two */
    FINE_STEPS = 4,    /* each refinement divides the spacing by this */
    REFINEMENTS = 2,
};

typedef struct {
    const ebb_limit_sweep *sweep;
    ebb_candidate_pool *pool;
    ebb_candidate_set set; /* a shallow copy, with its own scores and deadline */
    ebb_map limits_tried;
} sweep_state;

static void add_candidate(sweep_state *s, ebb_schedule schedule, uint64_t limit_bytes,
                          bool coarse) {
    ebb_candidate_plan *candidate = ebb_candidate_plan_new(s->set.cycle, schedule);
    candidate->limit_bytes = limit_bytes;
    candidate->budget_independent = coarse;
    ebb_candidate_pool_add(s->pool, candidate);
}

static void try_limit(sweep_state *s, int64_t wanted_bytes, bool coarse) {
    ebb_candidate_set *set = &s->set;
    const ebb_selector *selector = s->sweep->selector;
    uint64_t limit_bytes = (uint64_t)EBB_MAX(wanted_bytes, (int64_t)set->lowest_bytes);
    if ((int64_t)limit_bytes >= ebb_load_tree_peak(&set->loads) ||
        ebb_map_get(&s->limits_tried, limit_bytes) != EBB_NONE ||
        ((s->limits_tried.count || s->pool->optional) && !ebb_candidate_pool_has_time(s->pool)))
        return;
    ebb_map_put(&s->limits_tried, limit_bytes, 1);
    double *tuned = NULL;
    if (selector->tune) {
        tuned = EBB_NEW(double, set->candidates.count);
        selector->tune(set, limit_bytes, s->pool->seed, tuned);
    }
    ebb_selection selection =
        ebb_select_by_score(set, tuned ? tuned : ebb_selector_scores(set, selector), limit_bytes);
    for (size_t before = SIZE_MAX; selection.count < before;) { /* as selected, then pruned */
        before = selection.count;
        add_candidate(s, ebb_schedule_no_stalls(set, &selection), limit_bytes, coarse);
        ebb_schedule strict = ebb_schedule_within_limit(set, &selection, limit_bytes);
        ebb_lengthen_swaps(set->cycle, &set->link, &strict);
        add_candidate(s, strict, limit_bytes, coarse);
        ebb_selection_prune(set, &selection, limit_bytes);
    }
    free(selection.at);
    free(tuned);
}

static void sweep_for_goal(sweep_state *s, ebb_goal goal) {
    int64_t lowest_bytes = (int64_t)s->set.lowest_bytes;
    int64_t peak_bytes = ebb_load_tree_peak(&s->set.loads);
    int64_t spacing_bytes = (peak_bytes - lowest_bytes) / COARSE_STEPS;
    try_limit(s, lowest_bytes, true);
    for (int64_t stride = COARSE_STEPS; stride > 1;
         stride /= 2) /* coarsest first, in case time runs out */
        for (int64_t i = stride / 2; i < COARSE_STEPS; i += stride)
            try_limit(s, lowest_bytes + i * spacing_bytes, true);
    for (int level = 0; level < REFINEMENTS; level++) {
        spacing_bytes /= FINE_STEPS;
        if (!ebb_candidate_pool_has_time(s->pool))
            return;
        const ebb_candidate_plan *best =
            ebb_candidate_pool_best(s->pool, goal, EBB_SMARTPOOL_PLACER);
        int64_t centre_bytes = best                ? (int64_t)best->limit_bytes
                               : goal.budget_bytes ? (int64_t)goal.budget_bytes
                                                   : peak_bytes;
        for (int64_t i = 1 - FINE_STEPS; i < FINE_STEPS; i++)
            try_limit(s, centre_bytes + i * spacing_bytes, false);
    }
}

void ebb_sweep_limits(const ebb_limit_sweep *sweep, ebb_candidate_pool *pool) {
    sweep_state s = {sweep, pool, *sweep->set, {0}};
    s.set.deadline_ns = pool->deadline_ns;
    for (size_t i = 0; i < sweep->goal_count; i++)
        sweep_for_goal(&s, sweep->goals[i]);
    for (size_t i = 0; i < sweep->goal_count; i++)
        for (size_t placer = 0; placer < EBB_PLACER_COUNT; placer++)
            if (sweep->placers[placer])
                ebb_candidate_pool_best(pool, sweep->goals[i], placer);
    ebb_candidate_pool_has_time(pool);
    for (size_t i = 0; i < EBB_SELECTOR_COUNT; i++)
        free(s.set.scores[i]);
    ebb_map_free(&s.limits_tried);
}
