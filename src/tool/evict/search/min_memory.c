/* The lowest load within a slowdown: bisection by greedy drafts, and then each chain lowers its own
 * limit for as long as annealing can bring the stall back. */
#include "base/parallel.h"
#include "tool/evict/search/goal_search.h"

static bool improves(const ebb_goal_search *h, const ebb_saved_solution *next,
                     const ebb_saved_solution *reached) {
    return next->stall_ns <= ebb_goal_search_allowed_stall_ns(h) && !next->breaks_limits &&
           next->limit_bytes < reached->limit_bytes;
}

static void bisect(ebb_goal_search *h, ebb_chain *c) {
    enum { CLOSE = 512 }; /* one part in so many */
    ebb_saved_solution *reached = &c->state.proposal, next = {0};
    reached->limit_bytes = h->idles->peak_bytes;
    ebb_anneal_start(c->annealer, h->floor_bytes, &next);
    int64_t low_bytes = h->floor_bytes;
    for (int64_t limit_bytes = low_bytes;;) {
        if (improves(h, &next, reached))
            ebb_saved_solution_assign(reached, &next);
        else
            low_bytes = limit_bytes;
        if (reached->limit_bytes - low_bytes <= reached->limit_bytes / CLOSE + 1 ||
            !ebb_goal_search_has_time(h))
            break;
        limit_bytes = (low_bytes + reached->limit_bytes) / 2;
        next.limit_bytes = 0;
        ebb_anneal_start(c->annealer, limit_bytes, &next);
    }
    free(next.trips.at);
}

static void descend(void *context, size_t index) {
    ebb_goal_search *h = context;
    ebb_chain *c = &h->chains[index];
    ebb_saved_solution *reached = &c->state.proposal, next = {0};
    int64_t before_bytes = reached->limit_bytes, drop_bytes = before_bytes - c->limit_bytes;
    double work_ns = ebb_chain_work_ns(h, c);
    while (work_ns > 0 && reached->limit_bytes > h->floor_bytes && ebb_now_ns() < h->deadline_ns) {
        ebb_saved_solution_assign(&next, reached);
        ebb_anneal_start(c->annealer, EBB_MAX(reached->limit_bytes - drop_bytes, h->floor_bytes),
                         &next);
        work_ns -= ebb_anneal_start_work_ns(c->annealer);
        work_ns -= ebb_anneal(c->annealer, work_ns, ebb_goal_search_allowed_stall_ns(h),
                              h->deadline_ns, &next);
        if (!improves(h, &next, reached))
            break;
        ebb_saved_solution_assign(reached, &next);
    }
    if (reached->limit_bytes < before_bytes && ebb_now_ns() < h->deadline_ns)
        ebb_chain_place(h, c);
    free(next.trips.at);
}

static ebb_placed_state *lowest(ebb_goal_search *h) {
    ebb_placed_state *best = &h->chains->state;
    for (ebb_chain *c = h->chains; c < h->chains + EBB_CHAINS; c++)
        best = c->state.proposal.limit_bytes < best->proposal.limit_bytes ? &c->state : best;
    return best;
}

void ebb_minimize_load(ebb_goal_search *h) {
    bisect(h, h->chains);
    ebb_chain_place(h, h->chains);
    ebb_goal_search_collect(h, h->chains);
    for (size_t i = 1; i < EBB_CHAINS; i++)
        ebb_placed_state_assign(&h->chains[i].state, &h->chains->state);
    for (int round = 0, idle = 0; round < EBB_LOAD_ROUNDS && idle < EBB_PATIENCE; round++) {
        int64_t before_bytes = lowest(h)->proposal.limit_bytes,
                hair_bytes = before_bytes / EBB_MIN_GAIN_DIVISOR;
        if (before_bytes - h->floor_bytes <= hair_bytes || !ebb_goal_search_has_time(h))
            break;
        for (int i = 0; i < EBB_CHAINS; i++) { /* long strides and short ones, by turns */
            int64_t limit_bytes = h->chains[i].state.proposal.limit_bytes;
            int halvings = 2 + (i + round) % EBB_CHAINS + idle;
            h->chains[i].limit_bytes =
                limit_bytes - 1 - ((limit_bytes - h->floor_bytes) >> halvings);
        }
        ebb_parallel(EBB_CHAINS, descend, h);
        for (size_t i = 0; i < EBB_CHAINS; i++)
            ebb_goal_search_collect(h, &h->chains[i]);
        idle = before_bytes - lowest(h)->proposal.limit_bytes > hair_bytes ? 0 : idle + 1;
    }
    for (ebb_chain *c = h->chains; c < h->chains + EBB_CHAINS; c++)
        if (!c->state.proposal.trips.count && lowest(h)->proposal.trips.count)
            ebb_placed_state_assign(&c->state, lowest(h));
}
