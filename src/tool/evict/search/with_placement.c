/* The last search stage, for when the arena is larger than the peak load: the chains continue
 * annealing with every solution placed. After each round, the worst chain restarts from the
 * best. */
#include "base/parallel.h"
#include "tool/evict/search/goal_search.h"

#include <math.h>

#define RETRY_OVERFLOW_WEIGHT 8.0

enum { INDEPENDENT_ROUNDS = 2, MIN_MOVES_PER_ROUND = 4 };

typedef struct {
    ebb_goal_search *goal_search;
    ebb_placed_round round;
    bool hard; /* the load is a poor guide to what fits the budget */
    bool retrying;
} stage;

static void anneal(void *context, size_t index) {
    stage *s = context;
    ebb_chain *c = &s->goal_search->chains[index];
    c->candidate = ebb_anneal_placed(c->annealer, &s->round, &c->state);
}

static bool is_better(const ebb_goal_search *g, const ebb_placed_state *a,
                      const ebb_placed_state *b) {
    return !g->goal.budget_bytes && a->reached_bytes != b->reached_bytes
               ? a->reached_bytes < b->reached_bytes
               : a->saved.cost < b->saved.cost;
}

static void replace_worst_chain(ebb_goal_search *g) {
    ebb_placed_state *best = &g->chains->state, *worst = best;
    for (ebb_chain *c = g->chains; c < g->chains + EBB_CHAINS; c++) {
        best = is_better(g, &c->state, best) ? &c->state : best;
        worst = is_better(g, worst, &c->state) ? &c->state : worst;
    }
    if (best != worst)
        ebb_placed_state_assign(worst, best);
}

static ebb_layout *best_layout(const ebb_goal_search *g) {
    return &g->best->layouts[EBB_SEARCH_PLACER];
}

/* The quantity that the goal minimises. */
static double score(const ebb_goal_search *g) {
    if (!g->best)
        return INFINITY;
    return g->goal.budget_bytes ? (double)g->best->step_ns
                                : (double)best_layout(g)->footprint_bytes;
}

static bool is_placed_well(const ebb_goal_search *g) {
    if (!g->best)
        return false;
    uint64_t bytes = g->goal.budget_bytes ? g->goal.budget_bytes : best_layout(g)->footprint_bytes;
    return bytes - g->best->floor_bytes <= bytes / EBB_MIN_GAIN_DIVISOR ||
           ebb_goal_search_is_fastest(g);
}

static void run_rounds(stage *s) {
    ebb_goal_search *g = s->goal_search;
    for (ebb_chain *c = g->chains; c < g->chains + EBB_CHAINS; c++)
        c->state.saved.cost = INFINITY;
    double reached = s->retrying ? INFINITY : score(g); /* a retry has time to catch up */
    for (int round = 0, stale_rounds = 0;
         round < EBB_PLACED_ROUNDS && stale_rounds < 2 * EBB_PATIENCE; round++) {
        if ((s->hard ? ebb_goal_search_is_fastest(g) : is_placed_well(g)) ||
            !ebb_goal_search_has_time(g))
            break;
        double before = reached;
        bool met = false;
        ebb_parallel(EBB_CHAINS, anneal, s);
        for (ebb_chain *c = g->chains; c < g->chains + EBB_CHAINS; c++) {
            met |= c->candidate != NULL;
            if (c->candidate && s->retrying)
                reached = fmin(reached, (double)c->candidate->step_ns);
            ebb_goal_search_collect(g, c);
        }
        if (round >= INDEPENDENT_ROUNDS)
            replace_worst_chain(g);
        reached = s->retrying ? reached : score(g);
        stale_rounds = reached < before * (1 - 0.25 / EBB_MIN_GAIN_DIVISOR) ? 0 : stale_rounds + 1;
        if (g->goal.budget_bytes) /* keeps the chains near the edge of what fits */
            s->round.overflow_weight = fmax(s->round.overflow_weight * (met ? 0.7 : 2),
                                            s->retrying ? RETRY_OVERFLOW_WEIGHT : 0);
        else if (stale_rounds)
            s->round.stride /= 2;
    }
}

/* Whether nothing fits yet, or only a load that is well below the budget. */
static bool wastes_budget(const ebb_goal_search *g) {
    enum { WASTE_DIVISOR = 32 };
    uint64_t bytes = g->goal.budget_bytes;
    return bytes && (!g->best || bytes - g->best->floor_bytes > bytes / WASTE_DIVISOR);
}

/* Where saving a byte of footprint costs several bytes of copying, the chains drift to faster
 * solutions that do not fit, and never return. They then restart with a higher penalty for
 * exceeding the budget. */
static void run_rounds_with_retry(stage *s) {
    ebb_goal_search *g = s->goal_search;
    ebb_placed_state start = {0};
    ebb_placed_state_assign(&start, &g->chains->state);
    s->hard = wastes_budget(g) && (!g->best || ebb_goal_search_stalls(g));
    run_rounds(s);
    s->retrying = s->hard && (!g->best || ebb_goal_search_stalls(g));
    if (s->retrying) {
        for (ebb_chain *c = g->chains; c < g->chains + EBB_CHAINS; c++)
            ebb_placed_state_assign(&c->state, &start);
        s->round.overflow_weight = RETRY_OVERFLOW_WEIGHT;
        run_rounds(s);
    }
    free(start.saved.evictions.at);
}

static void place_with_full_effort(ebb_goal_search *g) {
    ebb_layout *kept = best_layout(g);
    ebb_layout layout = ebb_lay_out(g->problem->cycle, &g->best->swaps, &ebb_placer_search,
                                    (ebb_effort){0, g->deadline_ns, g->pool->seed, false});
    bool lower = layout.footprint_bytes < kept->footprint_bytes;
    ebb_placement_free(lower ? &kept->placement : &layout.placement);
    if (lower)
        *kept = layout;
}

void ebb_refine_with_placement(ebb_goal_search *g) {
    size_t evictions = g->chains->state.saved.evictions.count;
    if (g->search->placer != EBB_SEARCH_PLACER || !evictions || (!g->best && !g->goal.budget_bytes))
        return;
    double move_ns = ebb_placement_work_ns(g->problem, evictions);
    stage s = {g, .round = {g->goal, .overflow_weight = 1, .stride = 0.1,
                            .floor_bytes = (uint64_t)g->floor_bytes,
                            .work_ns = fmin(g->round_ns, ebb_goal_search_size(g) * move_ns),
                            .deadline_ns = g->deadline_ns}};
    if (g->round_ns >= MIN_MOVES_PER_ROUND * move_ns)
        run_rounds_with_retry(&s);
    if (!g->goal.budget_bytes && !is_placed_well(g) && ebb_goal_search_has_time(g))
        place_with_full_effort(g);
}
