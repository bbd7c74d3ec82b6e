#include "tool/evict/search/search.h"

#include "tool/evict/search/goal_search.h"

#define WORK_SHARE 0.8     /* of the time limit on one core, if no round is spared */
#define USED_ALLOWANCE 0.9 /* of the stall that is allowed */

/* Where a few large blocks decide everything, only a hot chain gets from one choice to another. */
static const double warmths[EBB_CHAINS] = {1, 1, 4, 16};

/* The hunt for the smallest plan takes any stall that is allowed. If that plan leaves much of the
 * allowance unused, something else kept it from being smaller, and one as small may be faster. */
static void speed_up(ebb_goal_search *h) {
    double stall_ns = (double)(h->best->step_ns - h->idles->cycle->step_ns);
    if (!ebb_goal_search_stalls(h) ||
        stall_ns >= USED_ALLOWANCE * ebb_goal_search_allowed_stall_ns(h) ||
        !ebb_goal_search_has_time(h))
        return;
    h->goal.budget_bytes = h->best->layouts[h->pursuit->placer].footprint_bytes;
    h->round_ns /= 2;
    ebb_minimize_stall(h);
    ebb_refine_with_placement(h);
}

/* The hunt for a budget can miss every plan that fits. The smallest plan is then a start for each
 * budget that it meets, from the lowest up. */
static void speed_up_within_budgets(ebb_goal_search *h) {
    const ebb_goal *goals = h->pursuit->goals;
    h->best->common = true;
    h->round_ns /= 2 * (double)h->missed_goals;
    for (const ebb_goal *goal = goals; goal < goals + h->missed_goals; goal++) {
        if (h->best->layouts[h->pursuit->placer].footprint_bytes > goal->budget_bytes ||
            !ebb_goal_search_has_time(h))
            continue;
        h->goal = *goal;
        ebb_minimize_stall(h);
        ebb_refine_with_placement(h);
    }
}

/* With one of so many shares of the work. Returns whether the goal was met. */
static bool run_hunt(ebb_goal_search *h, size_t shares, int64_t end_ns) {
    uint64_t seed = h->trials->seed;
    h->floor_bytes =
        (int64_t)ebb_footprint_bound(h->pursuit->bounds, ebb_goal_search_allowed_stall_ns(h));
    if (h->goal.budget_bytes && h->goal.budget_bytes < (uint64_t)h->floor_bytes)
        return false;
    if (!h->goal.budget_bytes) /* a lower load would cost time, and leave the footprint as it is */
        h->floor_bytes = EBB_MAX(h->floor_bytes, (int64_t)ebb_layout_least_bytes(h->idles->cycle));
    h->round_ns = WORK_SHARE * (double)h->pursuit->time_limit_ns / (double)shares /
                  (EBB_CHAINS * (EBB_LOAD_ROUNDS + EBB_PLACED_ROUNDS));
    for (ebb_chain *c = h->chains; c < h->chains + EBB_CHAINS; c++)
        *c = (ebb_chain){ebb_annealer_new(h->idles, warmths[c - h->chains], ebb_random(&seed)),
                         .state.reached_bytes = UINT64_MAX};
    h->deadline_ns = end_ns - (end_ns - ebb_now_ns()) / 3;
    (h->goal.budget_bytes ? ebb_minimize_stall : ebb_minimize_load)(h);
    ebb_goal_search_has_time(h);
    /* If nothing fits yet, the hunt for the smallest plan may have to follow. */
    h->deadline_ns = h->best ? end_ns : end_ns - (end_ns - ebb_now_ns()) / 2;
    ebb_refine_with_placement(h);
    if (h->best && !h->pursuit->goals->budget_bytes)
        speed_up(h);
    else if (h->best && h->missed_goals)
        speed_up_within_budgets(h);
    ebb_goal_search_has_time(h);
    for (ebb_chain *c = h->chains; c < h->chains + EBB_CHAINS; c++) {
        free(c->state.proposal.trips.at);
        ebb_annealer_free(c->annealer);
    }
    bool met = h->best;
    ebb_goal_search_keep(h, h->best);
    return met;
}

/* From the highest budget down. Below one that is not met, the smallest plan is the nearest. */
bool ebb_search_evictions(const ebb_eviction_search *pursuit, ebb_candidate_pool *trials) {
    ebb_eviction_problem idles;
    ebb_eviction_problem_init(&idles, trials->cycle, &pursuit->link, trials->host_budget_bytes);
    bool met = true;
    size_t i = pursuit->goal_count;
    while (met && i-- > 0) {
        int64_t now_ns = ebb_now_ns();
        met = pursuit->goals[i].budget_bytes &&
              run_hunt(&(ebb_goal_search){pursuit, trials, &idles, .goal = pursuit->goals[i]},
                       pursuit->goal_count,
                       now_ns + (trials->deadline_ns - now_ns) / (int64_t)(i + 1));
    }
    if (!met) {
        ebb_goal_search h = {pursuit, trials, &idles, .goal = {0, pursuit->goals->max_step_ns},
                             .missed_goals = i + 1};
        met = run_hunt(&h, 1, trials->deadline_ns) && !pursuit->goals->budget_bytes;
    }
    ebb_eviction_problem_free(&idles);
    return met;
}
