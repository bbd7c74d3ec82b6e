#include "tool/evict/autoswap/limit_sweep.h"

#include "tool/evict/autoswap/scheduler.h"

enum {
    COARSE_STEPS = 16, /* a power of two */
    FINE_STEPS = 4,    /* each refinement divides the spacing by this */
    REFINEMENTS = 2,
};

typedef struct {
    const ebb_limit_sweep *ladder;
    ebb_candidate_pool *trials;
    ebb_candidate_set choice; /* with scores and a deadline of its own */
    ebb_map limits_tried;
} climber;

static void add_trial(climber *c, ebb_schedule schedule, uint64_t limit_bytes, bool coarse) {
    ebb_candidate_plan *trial = ebb_candidate_plan_new(c->choice.cycle, schedule);
    trial->limit_bytes = limit_bytes;
    trial->common = coarse;
    ebb_candidate_pool_add(c->trials, trial);
}

static void try_limit(climber *c, int64_t wanted_bytes, bool coarse) {
    ebb_candidate_set *choice = &c->choice;
    const ebb_selector *selector = c->ladder->selector;
    uint64_t limit_bytes = (uint64_t)EBB_MAX(wanted_bytes, (int64_t)choice->lowest_bytes);
    if ((int64_t)limit_bytes >= ebb_load_tree_peak(&choice->loads) ||
        ebb_map_get(&c->limits_tried, limit_bytes) != EBB_NONE ||
        ((c->limits_tried.count || c->trials->optional) && !ebb_candidate_pool_has_time(c->trials)))
        return;
    ebb_map_put(&c->limits_tried, limit_bytes, 1);
    double *tuned = NULL;
    if (selector->tune) {
        tuned = EBB_NEW(double, choice->candidates.count);
        selector->tune(choice, limit_bytes, c->trials->seed, tuned);
    }
    ebb_selection selection = ebb_select_by_score(
        choice, tuned ? tuned : ebb_selector_scores(choice, selector), limit_bytes);
    for (size_t before = SIZE_MAX; selection.count < before;) { /* as selected, then pruned */
        before = selection.count;
        add_trial(c, ebb_schedule_no_stalls(choice, &selection), limit_bytes, coarse);
        ebb_schedule strict = ebb_schedule_within_limit(choice, &selection, limit_bytes);
        ebb_lengthen_swaps(choice->cycle, &choice->link, &strict);
        add_trial(c, strict, limit_bytes, coarse);
        ebb_selection_prune(choice, &selection, limit_bytes);
    }
    free(selection.at);
    free(tuned);
}

static void climb_to(climber *c, ebb_goal goal) {
    int64_t lowest_bytes = (int64_t)c->choice.lowest_bytes;
    int64_t peak_bytes = ebb_load_tree_peak(&c->choice.loads);
    int64_t spacing_bytes = (peak_bytes - lowest_bytes) / COARSE_STEPS;
    try_limit(c, lowest_bytes, true);
    for (int64_t stride = COARSE_STEPS; stride > 1; stride /= 2) /* spread, if time runs short */
        for (int64_t i = stride / 2; i < COARSE_STEPS; i += stride)
            try_limit(c, lowest_bytes + i * spacing_bytes, true);
    for (int level = 0; level < REFINEMENTS; level++) {
        spacing_bytes /= FINE_STEPS;
        if (!ebb_candidate_pool_has_time(c->trials))
            return;
        const ebb_candidate_plan *best =
            ebb_candidate_pool_best(c->trials, goal, EBB_SMARTPOOL_PLACER);
        int64_t centre_bytes = best                ? (int64_t)best->limit_bytes
                               : goal.budget_bytes ? (int64_t)goal.budget_bytes
                                                   : peak_bytes;
        for (int64_t i = 1 - FINE_STEPS; i < FINE_STEPS; i++)
            try_limit(c, centre_bytes + i * spacing_bytes, false);
    }
}

void ebb_sweep_limits(const ebb_limit_sweep *ladder, ebb_candidate_pool *trials) {
    climber c = {ladder, trials, *ladder->choice, {0}};
    c.choice.deadline_ns = trials->deadline_ns;
    for (size_t i = 0; i < ladder->goal_count; i++)
        climb_to(&c, ladder->goals[i]);
    for (size_t i = 0; i < ladder->goal_count; i++)
        for (size_t placer = 0; placer < EBB_PLACER_COUNT; placer++)
            if (ladder->placers[placer])
                ebb_candidate_pool_best(trials, ladder->goals[i], placer);
    ebb_candidate_pool_has_time(trials);
    for (size_t i = 0; i < EBB_SELECTOR_COUNT; i++)
        free(c.choice.scores[i]);
    ebb_map_free(&c.limits_tried);
}
