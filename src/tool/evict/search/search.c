#include "tool/evict/search/search.h"

#include "tool/evict/search/goal_search.h"
#include "tool/evict/search/selector_orders.h"

#define WORK_SHARE 0.8     /* of the allowed work, if every round runs */
#define USED_ALLOWANCE 0.9 /* fraction of the allowed stall */

/* When a few large blocks dominate, only a hot chain can move between choices of them. */
static const double temperature_scales[EBB_CHAINS] = {1, 1, 4, 16};

/* Minimising memory accepts any allowed stall. If the result leaves much of that allowance unused,
 * something else limited its size, and an equally small plan may be faster. */
static void speed_up(ebb_goal_search *g) {
    double stall_ns = (double)(g->best->step_ns - g->problem->cycle->step_ns);
    if (!ebb_goal_search_stalls(g) ||
        stall_ns >= USED_ALLOWANCE * ebb_goal_search_allowed_stall_ns(g) ||
        !ebb_goal_search_has_time(g))
        return;
    g->goal.budget_bytes = g->best->layouts[g->search->placer].footprint_bytes;
    g->round_ns /= 2;
    ebb_minimize_stall(g);
    ebb_refine_with_placement(g);
}

/* The search for a budget can miss every plan that fits. The smallest plan is then the starting
 * point for each budget that it meets, lowest first. */
static void speed_up_within_budgets(ebb_goal_search *g) {
    const ebb_goal *goals = g->search->goals;
    g->best->budget_independent = true;
    g->round_ns /= 2 * (double)g->missed_goals;
    for (const ebb_goal *goal = goals; goal < goals + g->missed_goals; goal++) {
        if (g->best->layouts[g->search->placer].footprint_bytes > goal->budget_bytes ||
            !ebb_goal_search_has_time(g))
            continue;
        g->goal = *goal;
        ebb_minimize_stall(g);
        ebb_refine_with_placement(g);
    }
}

/* Uses 1/shares of the work. Returns whether the goal was met. */
static bool search_goal(ebb_goal_search *g, size_t shares, int64_t end_ns) {
    uint64_t seed = g->pool->seed;
    g->floor_bytes =
        (int64_t)ebb_footprint_bound(g->search->bounds, ebb_goal_search_allowed_stall_ns(g));
    if (g->goal.budget_bytes && g->goal.budget_bytes < (uint64_t)g->floor_bytes)
        return false;
    if (!g->goal.budget_bytes) /* a lower load would cost time, and leave the footprint as it is */
        g->floor_bytes =
            EBB_MAX(g->floor_bytes, (int64_t)ebb_layout_widest_op_bytes(g->problem->cycle));
    g->round_ns = WORK_SHARE * (double)g->search->work_ns / (double)shares /
                  (EBB_CHAINS * (EBB_LOAD_ROUNDS + EBB_PLACED_ROUNDS));
    for (ebb_chain *c = g->chains; c < g->chains + EBB_CHAINS; c++)
        *c = (ebb_chain){
            ebb_annealer_new(g->problem, temperature_scales[c - g->chains], ebb_random(&seed)),
            .state.reached_bytes = UINT64_MAX};
    g->deadline_ns = end_ns - (end_ns - ebb_now_ns()) / 3;
    (g->goal.budget_bytes ? ebb_minimize_stall : ebb_minimize_load)(g);
    ebb_goal_search_has_time(g);
    /* If nothing fits yet, leave time to search for the smallest plan. */
    g->deadline_ns = g->best ? end_ns : end_ns - (end_ns - ebb_now_ns()) / 2;
    ebb_refine_with_placement(g);
    if (g->best && !g->search->goals->budget_bytes)
        speed_up(g);
    else if (g->best && g->missed_goals)
        speed_up_within_budgets(g);
    ebb_goal_search_has_time(g);
    for (ebb_chain *c = g->chains; c < g->chains + EBB_CHAINS; c++) {
        free(c->state.saved.evictions.at);
        ebb_annealer_free(c->annealer);
    }
    bool met = g->best;
    ebb_goal_search_keep(g, g->best);
    return met;
}

/* From the highest budget down. Once one is missed, the smallest plan answers it and all lower
 * ones. */
bool ebb_search_evictions(const ebb_eviction_search *search, ebb_candidate_pool *pool) {
    ebb_eviction_problem problem;
    ebb_eviction_problem_init(&problem, pool->cycle, &search->link, pool->host_budget_bytes);
    ebb_add_selector_orders(&problem, ebb_selectors, EBB_SELECTOR_COUNT, pool->deadline_ns);
    bool met = true;
    size_t i = search->goal_count;
    while (met && i-- > 0) {
        int64_t now_ns = ebb_now_ns();
        met = search->goals[i].budget_bytes &&
              search_goal(&(ebb_goal_search){search, pool, &problem, .goal = search->goals[i]},
                          search->goal_count,
                          now_ns + (pool->deadline_ns - now_ns) / (int64_t)(i + 1));
    }
    if (!met) {
        ebb_goal_search g = {search, pool, &problem, .goal = {0, search->goals->max_step_ns},
                             .missed_goals = i + 1};
        met = search_goal(&g, 1, pool->deadline_ns) && !search->goals->budget_bytes;
    }
    ebb_eviction_problem_free(&problem);
    return met;
}
