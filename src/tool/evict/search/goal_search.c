#include "tool/evict/search/goal_search.h"

#include <math.h>

#define SLIGHT_STALL 0.01 /* of a step */

bool ebb_goal_search_has_time(ebb_goal_search *h) {
    bool late = ebb_now_ns() >= h->deadline_ns;
    h->trials->timed_out |= late;
    return !late;
}

/* A step is rounded to a whole nanosecond. */
double ebb_goal_search_allowed_stall_ns(const ebb_goal_search *h) {
    return floor(h->goal.max_step_ns) - (double)h->idles->cycle->step_ns + 0.25;
}

bool ebb_goal_search_stalls(const ebb_goal_search *h) {
    double step_ns = (double)h->idles->cycle->step_ns;
    return (double)h->best->step_ns - step_ns > SLIGHT_STALL * step_ns;
}

bool ebb_goal_search_is_fastest(const ebb_goal_search *h) {
    double least_ns = (double)h->idles->cycle->step_ns +
                      ebb_stall_bound_ns(h->pursuit->bounds, h->goal.budget_bytes);
    return h->goal.budget_bytes && h->best && (double)h->best->step_ns <= least_ns + 0.5;
}

double ebb_goal_search_size(const ebb_goal_search *h) {
    enum { FEWEST = 100 };
    return (double)EBB_MAX(h->idles->gaps.count, FEWEST);
}

double ebb_chain_work_ns(const ebb_goal_search *h, const ebb_chain *c) {
    enum { MOVES_PER_CHOICE = 20 };
    return fmin(h->round_ns,
                MOVES_PER_CHOICE * ebb_goal_search_size(h) * ebb_move_work_ns(c->annealer));
}

void ebb_chain_place(const ebb_goal_search *h, ebb_chain *c) {
    const ebb_cycle *cycle = h->idles->cycle;
    if (!c->state.proposal.trips.count)
        return;
    ebb_schedule schedule = ebb_saved_solution_schedule(c->annealer, &c->state.proposal);
    ebb_lengthen_swaps(cycle, &h->idles->link, &schedule);
    c->trial = ebb_candidate_plan_new(cycle, schedule);
    ebb_layout *layout = &c->trial->layouts[h->pursuit->placer];
    *layout =
        ebb_lay_out(cycle, &c->trial->swaps, ebb_placers[h->pursuit->placer],
                    (ebb_effort){h->goal.budget_bytes, h->deadline_ns, h->trials->seed, true});
    c->state.reached_bytes = layout->footprint_bytes;
}

void ebb_goal_search_keep(ebb_goal_search *h, ebb_candidate_plan *trial) {
    if (!trial)
        return;
    trial->common |= !h->goal.budget_bytes;
    ebb_candidate_pool_add(h->trials, trial);
}

bool ebb_goal_search_collect(ebb_goal_search *h, ebb_chain *c) {
    ebb_candidate_plan *trial = c->trial;
    bool best = trial && ebb_candidate_pool_accepts(h->trials, trial) &&
                ebb_candidate_plan_is_better(trial, h->best, h->goal, h->pursuit->placer);
    ebb_goal_search_keep(h, best ? h->best : trial);
    h->best = best ? trial : h->best;
    c->trial = NULL;
    return best;
}
