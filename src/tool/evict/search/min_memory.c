/* The search stage that minimises the peak load within an allowed slowdown. It bisects the limit
 * with greedy solutions. Then each chain keeps lowering its own limit for as long as annealing can
 * bring the stall back within the allowance. */
#include "base/parallel.h"
#include "tool/evict/search/goal_search.h"

static bool improves(const ebb_goal_search *g, const ebb_saved_solution *next,
                     const ebb_saved_solution *reached) {
    return next->stall_ns <= ebb_goal_search_allowed_stall_ns(g) && !next->exceeds_limits &&
           next->limit_bytes < reached->limit_bytes;
}

static void bisect(ebb_goal_search *g, ebb_chain *c) {
    enum { TOLERANCE_DIVISOR = 512 };
    ebb_saved_solution *reached = &c->state.saved, next = {0};
    reached->limit_bytes = g->problem->peak_bytes;
    ebb_anneal_start(c->annealer, g->floor_bytes, &next);
    int64_t low_bytes = g->floor_bytes;
    for (int64_t limit_bytes = low_bytes;;) {
        if (improves(g, &next, reached))
            ebb_saved_solution_assign(reached, &next);
        else
            low_bytes = limit_bytes;
        if (reached->limit_bytes - low_bytes <= reached->limit_bytes / TOLERANCE_DIVISOR + 1 ||
            !ebb_goal_search_has_time(g))
            break;
        limit_bytes = (low_bytes + reached->limit_bytes) / 2;
        next.limit_bytes = 0;
        ebb_anneal_start(c->annealer, limit_bytes, &next);
    }
    free(next.evictions.at);
}

static void descend(void *context, size_t index) {
    ebb_goal_search *g = context;
    ebb_chain *c = &g->chains[index];
    ebb_saved_solution *reached = &c->state.saved, next = {0};
    int64_t before_bytes = reached->limit_bytes, drop_bytes = before_bytes - c->limit_bytes;
    double work_ns = ebb_chain_work_ns(g, c);
    while (work_ns > 0 && reached->limit_bytes > g->floor_bytes && ebb_now_ns() < g->deadline_ns) {
        ebb_saved_solution_assign(&next, reached);
        ebb_anneal_start(c->annealer, EBB_MAX(reached->limit_bytes - drop_bytes, g->floor_bytes),
                         &next);
        work_ns -= ebb_anneal_start_work_ns(c->annealer);
        work_ns -= ebb_anneal(c->annealer, work_ns, ebb_goal_search_allowed_stall_ns(g),
                              g->deadline_ns, &next);
        if (!improves(g, &next, reached))
            break;
        ebb_saved_solution_assign(reached, &next);
    }
    if (reached->limit_bytes < before_bytes && ebb_now_ns() < g->deadline_ns)
        ebb_chain_place(g, c);
    free(next.evictions.at);
}

static ebb_placed_state *lowest(ebb_goal_search *g) {
    ebb_placed_state *best = &g->chains->state;
    for (ebb_chain *c = g->chains; c < g->chains + EBB_CHAINS; c++)
        best = c->state.saved.limit_bytes < best->saved.limit_bytes ? &c->state : best;
    return best;
}

void ebb_minimize_load(ebb_goal_search *g) {
    bisect(g, g->chains);
    ebb_chain_place(g, g->chains);
    ebb_goal_search_collect(g, g->chains);
    for (size_t i = 1; i < EBB_CHAINS; i++)
        ebb_placed_state_assign(&g->chains[i].state, &g->chains->state);
    for (int round = 0, stale_rounds = 0; round < EBB_LOAD_ROUNDS && stale_rounds < EBB_PATIENCE;
         round++) {
        int64_t before_bytes = lowest(g)->saved.limit_bytes,
                min_gain_bytes = before_bytes / EBB_MIN_GAIN_DIVISOR;
        if (before_bytes - g->floor_bytes <= min_gain_bytes || !ebb_goal_search_has_time(g))
            break;
        for (int i = 0; i < EBB_CHAINS;
             i++) { /* each chain alternates large and small reductions */
            int64_t limit_bytes = g->chains[i].state.saved.limit_bytes;
            int halvings = 2 + (i + round) % EBB_CHAINS + stale_rounds;
            g->chains[i].limit_bytes =
                limit_bytes - 1 - ((limit_bytes - g->floor_bytes) >> halvings);
        }
        ebb_parallel(EBB_CHAINS, descend, g);
        for (size_t i = 0; i < EBB_CHAINS; i++)
            ebb_goal_search_collect(g, &g->chains[i]);
        stale_rounds =
            before_bytes - lowest(g)->saved.limit_bytes > min_gain_bytes ? 0 : stale_rounds + 1;
    }
    for (ebb_chain *c = g->chains; c < g->chains + EBB_CHAINS; c++)
        if (!c->state.saved.evictions.count && lowest(g)->saved.evictions.count)
            ebb_placed_state_assign(&c->state, lowest(g));
}
