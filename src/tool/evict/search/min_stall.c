/* The search stage that minimises stall time within a budget. The arena exceeds the peak load by an
 * amount that is known only after placement, so the chains try a range of load limits, which
 * narrows to the highest that fits. */
#include "base/parallel.h"
#include "tool/evict/search/goal_search.h"

typedef struct {
    int64_t top_bytes;                /* no higher limit can fit */
    int64_t high_bytes, spread_bytes; /* of the next round's limits */
    ebb_placed_state best_state;      /* the best that fits, or else the closest */
} bracket;

static void anneal_chain(void *context, size_t index) {
    ebb_goal_search *g = context;
    ebb_chain *c = &g->chains[index];
    bool required = !g->best && index == EBB_CHAINS - 1; /* the likeliest to fit */
    if (!required && ebb_now_ns() >= g->deadline_ns)
        return;
    ebb_anneal_start(c->annealer, c->limit_bytes, &c->state.saved);
    ebb_anneal(c->annealer, ebb_chain_work_ns(g, c), -1, g->deadline_ns, &c->state.saved);
    ebb_chain_place(g, c);
}

/* Returns whether best_state changed. */
static bool run_round(ebb_goal_search *g, bracket *b) {
    enum { LAST = EBB_CHAINS - 1 };
    for (int64_t i = 0; i < EBB_CHAINS; i++) {
        ebb_placed_state_assign(&g->chains[i].state, &b->best_state);
        g->chains[i].limit_bytes = b->high_bytes - b->spread_bytes * i * i / LAST / LAST;
    }
    ebb_parallel(EBB_CHAINS, anneal_chain, g);
    bool changed = false;
    for (ebb_chain *c = g->chains; c < g->chains + EBB_CHAINS; c++)
        if (ebb_goal_search_collect(g, c) ||
            (!g->best && c->state.reached_bytes < b->best_state.reached_bytes)) {
            ebb_placed_state_assign(&b->best_state, &c->state);
            changed = true;
        }
    return changed;
}

static void narrow_bracket(const ebb_goal_search *g, bracket *b) {
    int64_t best_limit_bytes = b->best_state.saved.limit_bytes;
    if (g->best) {
        b->spread_bytes = EBB_MAX(EBB_MIN(b->spread_bytes / 2, b->top_bytes - best_limit_bytes), 0);
        b->high_bytes = best_limit_bytes + b->spread_bytes;
        return;
    }
    uint64_t budget_bytes = g->goal.budget_bytes, reached_bytes = b->best_state.reached_bytes;
    uint64_t over_bytes =
        EBB_MIN(reached_bytes - EBB_MIN(reached_bytes, budget_bytes), budget_bytes);
    if (over_bytes) /* otherwise it fits but stalls too long, and a lower limit would not help */
        b->high_bytes -= b->spread_bytes;
    b->spread_bytes = over_bytes ? 2 * (int64_t)over_bytes : b->spread_bytes / 2;
}

/* Continues from the chain that reached the smallest footprint. The first round's limits reach down
 * to at least that chain's. */
static void resume(const ebb_goal_search *g, bracket *b) {
    for (const ebb_chain *c = g->chains; c < g->chains + EBB_CHAINS; c++)
        if (c == g->chains || c->state.reached_bytes < b->best_state.reached_bytes)
            ebb_placed_state_assign(&b->best_state, &c->state);
    b->spread_bytes = EBB_MAX(b->top_bytes - b->best_state.saved.limit_bytes, b->spread_bytes);
}

void ebb_minimize_stall(ebb_goal_search *g) {
    enum { FIRST_SPREAD_DIVISOR = 32 };
    uint64_t height_bytes = ebb_layout_height_within(g->problem->cycle, g->goal.budget_bytes);
    int64_t top_bytes = EBB_MIN((int64_t)height_bytes, g->problem->peak_bytes - 1);
    bracket b = {
        top_bytes, top_bytes, top_bytes / FIRST_SPREAD_DIVISOR, {.reached_bytes = UINT64_MAX}};
    if (g->best)
        resume(g, &b);
    for (int round = 0, stale_rounds = 0; round < EBB_LOAD_ROUNDS && stale_rounds < EBB_PATIENCE;
         round++) {
        int64_t before_ns = g->best ? g->best->step_ns : INT64_MAX;
        bool changed = run_round(g, &b);
        narrow_bracket(g, &b);
        /* Even at the lower bound on time, a second round may copy fewer bytes. */
        if ((round && ebb_goal_search_is_fastest(g)) || !ebb_goal_search_has_time(g))
            break;
        bool gained = g->best
                          ? before_ns - g->best->step_ns > g->best->step_ns / EBB_MIN_GAIN_DIVISOR
                          : changed;
        stale_rounds = gained ? 0 : stale_rounds + 1;
    }
    for (size_t i = 0; i < EBB_CHAINS; i++)
        ebb_placed_state_assign(&g->chains[i].state, &b.best_state);
    free(b.best_state.saved.evictions.at);
}
