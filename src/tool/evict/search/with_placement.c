/* Where the arena is higher than the load, the chains go on with every draft placed. After each
 * round the last gives up, and goes on from where the first is. */
#include "base/parallel.h"
#include "tool/evict/search/goal_search.h"

#include <math.h>

#define RETRY_OVER_WEIGHT 8.0

enum { OWN_ROUNDS = 2, FEWEST_DRAFTS = 4 /* that make a round worth while */ };

typedef struct {
    ebb_goal_search *hunt;
    ebb_placed_round round;
    bool hard; /* the load is a poor guide to what fits the budget */
    bool retrying;
} stage;

static void anneal(void *context, size_t index) {
    stage *s = context;
    ebb_chain *c = &s->hunt->chains[index];
    c->trial = ebb_anneal_placed(c->annealer, &s->round, &c->state);
}

static bool leads(const ebb_goal_search *h, const ebb_placed_state *a, const ebb_placed_state *b) {
    return !h->goal.budget_bytes && a->reached_bytes != b->reached_bytes
               ? a->reached_bytes < b->reached_bytes
               : a->proposal.cost < b->proposal.cost;
}

static void cull(ebb_goal_search *h) {
    ebb_placed_state *first = &h->chains->state, *last = first;
    for (ebb_chain *c = h->chains; c < h->chains + EBB_CHAINS; c++) {
        first = leads(h, &c->state, first) ? &c->state : first;
        last = leads(h, last, &c->state) ? &c->state : last;
    }
    if (first != last)
        ebb_placed_state_assign(last, first);
}

static ebb_layout *best_layout(const ebb_goal_search *h) {
    return &h->best->layouts[EBB_SEARCH_PLACER];
}

/* What the goal wants lowered. */
static double score(const ebb_goal_search *h) {
    if (!h->best)
        return INFINITY;
    return h->goal.budget_bytes ? (double)h->best->step_ns
                                : (double)best_layout(h)->footprint_bytes;
}

static bool is_placed_well(const ebb_goal_search *h) {
    if (!h->best)
        return false;
    uint64_t bytes = h->goal.budget_bytes ? h->goal.budget_bytes : best_layout(h)->footprint_bytes;
    return bytes - h->best->floor_bytes <= bytes / EBB_MIN_GAIN_DIVISOR ||
           ebb_goal_search_is_fastest(h);
}

static void run_rounds(stage *s) {
    ebb_goal_search *h = s->hunt;
    for (ebb_chain *c = h->chains; c < h->chains + EBB_CHAINS; c++)
        c->state.proposal.cost = INFINITY;
    double reached = s->retrying ? INFINITY : score(h); /* a retry has time to catch up */
    for (int round = 0, idle = 0; round < EBB_PLACED_ROUNDS && idle < 2 * EBB_PATIENCE; round++) {
        if ((s->hard ? ebb_goal_search_is_fastest(h) : is_placed_well(h)) ||
            !ebb_goal_search_has_time(h))
            break;
        double before = reached;
        bool met = false;
        ebb_parallel(EBB_CHAINS, anneal, s);
        for (ebb_chain *c = h->chains; c < h->chains + EBB_CHAINS; c++) {
            met |= c->trial != NULL;
            if (c->trial && s->retrying)
                reached = fmin(reached, (double)c->trial->step_ns);
            ebb_goal_search_collect(h, c);
        }
        if (round >= OWN_ROUNDS)
            cull(h);
        reached = s->retrying ? reached : score(h);
        idle = reached < before * (1 - 0.25 / EBB_MIN_GAIN_DIVISOR) ? 0 : idle + 1;
        if (h->goal.budget_bytes) /* keeps the chains near the edge of what fits */
            s->round.over_weight =
                fmax(s->round.over_weight * (met ? 0.7 : 2), s->retrying ? RETRY_OVER_WEIGHT : 0);
        else if (idle)
            s->round.stride /= 2;
    }
}

/* Whether nothing fits yet, or only a load that is well below the budget. */
static bool wastes_budget(const ebb_goal_search *h) {
    enum { MUCH = 32 }; /* one part in so many */
    uint64_t bytes = h->goal.budget_bytes;
    return bytes && (!h->best || bytes - h->best->floor_bytes > bytes / MUCH);
}

/* Where a byte of footprint costs several bytes of copying, the chains leave the drafts that fit
 * for faster ones, and do not find their way back. They then start again, with a byte over the
 * budget weighted too heavily for that. */
static void run_rounds_with_retry(stage *s) {
    ebb_goal_search *h = s->hunt;
    ebb_placed_state start = {0};
    ebb_placed_state_assign(&start, &h->chains->state);
    s->hard = wastes_budget(h) && (!h->best || ebb_goal_search_stalls(h));
    run_rounds(s);
    s->retrying = s->hard && (!h->best || ebb_goal_search_stalls(h));
    if (s->retrying) {
        for (ebb_chain *c = h->chains; c < h->chains + EBB_CHAINS; c++)
            ebb_placed_state_assign(&c->state, &start);
        s->round.over_weight = RETRY_OVER_WEIGHT;
        run_rounds(s);
    }
    free(start.proposal.trips.at);
}

/* Gives the best schedule the placer's whole effort. */
static void polish(ebb_goal_search *h) {
    ebb_layout *kept = best_layout(h);
    ebb_layout layout = ebb_lay_out(h->idles->cycle, &h->best->swaps, &ebb_placer_search,
                                    (ebb_effort){0, h->deadline_ns, h->trials->seed, false});
    bool lower = layout.footprint_bytes < kept->footprint_bytes;
    ebb_placement_free(lower ? &kept->placement : &layout.placement);
    if (lower)
        *kept = layout;
}

void ebb_refine_with_placement(ebb_goal_search *h) {
    size_t trips = h->chains->state.proposal.trips.count;
    if (h->pursuit->placer != EBB_SEARCH_PLACER || !trips || (!h->best && !h->goal.budget_bytes))
        return;
    double draft_ns = ebb_placement_work_ns(h->idles, trips);
    stage s = {h, .round = {h->goal, .over_weight = 1, .stride = 0.1,
                            .floor_bytes = (uint64_t)h->floor_bytes,
                            .work_ns = fmin(h->round_ns, ebb_goal_search_size(h) * draft_ns),
                            .deadline_ns = h->deadline_ns}};
    if (h->round_ns >= FEWEST_DRAFTS * draft_ns)
        run_rounds_with_retry(&s);
    if (!h->goal.budget_bytes && !is_placed_well(h) && ebb_goal_search_has_time(h))
        polish(h);
}
