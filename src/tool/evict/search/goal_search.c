#include "tool/evict/search/goal_search.h"

#include "tool/evict/lengthen_swaps.h"

#include <math.h>

#define NEGLIGIBLE_STALL 0.01 /* as a fraction of the step */

bool ebb_goal_search_has_time(ebb_goal_search *g) {
    bool late = ebb_now_ns() >= g->deadline_ns;
    g->pool->timed_out |= late;
    return !late;
}

/* Step times are rounded to whole nanoseconds. */
double ebb_goal_search_allowed_stall_ns(const ebb_goal_search *g) {
    return floor(g->goal.max_step_ns) - (double)g->problem->cycle->step_ns + 0.25;
}

bool ebb_goal_search_stalls(const ebb_goal_search *g) {
    double step_ns = (double)g->problem->cycle->step_ns;
    return (double)g->best->step_ns - step_ns > NEGLIGIBLE_STALL * step_ns;
}

bool ebb_goal_search_is_fastest(const ebb_goal_search *g) {
    double bound_ns = (double)g->problem->cycle->step_ns +
                      ebb_stall_bound_ns(g->search->bounds, g->goal.budget_bytes);
    return g->goal.budget_bytes && g->best && (double)g->best->step_ns <= bound_ns + 0.5;
}

double ebb_goal_search_size(const ebb_goal_search *g) {
    enum { MIN_SIZE = 100 };
    return (double)EBB_MAX(g->problem->intervals.count, MIN_SIZE);
}

double ebb_chain_work_ns(const ebb_goal_search *g, const ebb_chain *c) {
    enum { MOVES_PER_INTERVAL = 20 };
    return fmin(g->round_ns,
                MOVES_PER_INTERVAL * ebb_goal_search_size(g) * ebb_move_work_ns(c->annealer));
}

void ebb_chain_place(const ebb_goal_search *g, ebb_chain *c) {
    const ebb_cycle *cycle = g->problem->cycle;
    if (!c->state.saved.evictions.count)
        return;
    ebb_schedule schedule = ebb_saved_solution_schedule(c->annealer, &c->state.saved);
    ebb_lengthen_swaps(cycle, &g->problem->link, &schedule);
    c->candidate = ebb_candidate_plan_new(cycle, schedule);
    ebb_layout *layout = &c->candidate->layouts[g->search->placer];
    *layout = ebb_lay_out(cycle, &c->candidate->swaps, ebb_placers[g->search->placer],
                          (ebb_effort){g->goal.budget_bytes, g->deadline_ns, g->pool->seed, true});
    c->state.reached_bytes = layout->footprint_bytes;
}

void ebb_goal_search_keep(ebb_goal_search *g, ebb_candidate_plan *candidate) {
    if (!candidate)
        return;
    candidate->budget_independent |= !g->goal.budget_bytes;
    ebb_candidate_pool_add(g->pool, candidate);
}

bool ebb_goal_search_collect(ebb_goal_search *g, ebb_chain *c) {
    ebb_candidate_plan *candidate = c->candidate;
    bool best = candidate && ebb_candidate_pool_accepts(g->pool, candidate) &&
                ebb_candidate_plan_is_better(candidate, g->best, g->goal, g->search->placer);
    ebb_goal_search_keep(g, best ? g->best : candidate);
    g->best = best ? candidate : g->best;
    c->candidate = NULL;
    return best;
}
