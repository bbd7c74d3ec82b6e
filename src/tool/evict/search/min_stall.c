/* The least stall within a budget. An arena is higher than its load by an amount that only placing
 * tells, so the chains try a spread of limits, which closes in on the highest that fits. */
#include "base/parallel.h"
#include "tool/evict/search/goal_search.h"

typedef struct {
    int64_t top_bytes;                /* no higher limit can fit */
    int64_t high_bytes, spread_bytes; /* of the next round's limits */
    ebb_placed_state leader;          /* the best that fits, or else the nearest */
} bracket;

static void settle(void *context, size_t index) {
    ebb_goal_search *h = context;
    ebb_chain *c = &h->chains[index];
    bool urgent = !h->best && index == EBB_CHAINS - 1; /* the likeliest to fit */
    if (!urgent && ebb_now_ns() >= h->deadline_ns)
        return;
    ebb_anneal_start(c->annealer, c->limit_bytes, &c->state.proposal);
    ebb_anneal(c->annealer, ebb_chain_work_ns(h, c), -1, h->deadline_ns, &c->state.proposal);
    ebb_chain_place(h, c);
}

/* Returns whether the leader changed. */
static bool run_round(ebb_goal_search *h, bracket *b) {
    enum { LAST = EBB_CHAINS - 1 };
    for (int64_t i = 0; i < EBB_CHAINS; i++) {
        ebb_placed_state_assign(&h->chains[i].state, &b->leader);
        h->chains[i].limit_bytes = b->high_bytes - b->spread_bytes * i * i / LAST / LAST;
    }
    ebb_parallel(EBB_CHAINS, settle, h);
    bool changed = false;
    for (ebb_chain *c = h->chains; c < h->chains + EBB_CHAINS; c++)
        if (ebb_goal_search_collect(h, c) ||
            (!h->best && c->state.reached_bytes < b->leader.reached_bytes)) {
            ebb_placed_state_assign(&b->leader, &c->state);
            changed = true;
        }
    return changed;
}

static void close_in(const ebb_goal_search *h, bracket *b) {
    int64_t leader_bytes = b->leader.proposal.limit_bytes;
    if (h->best) {
        b->spread_bytes = EBB_MAX(EBB_MIN(b->spread_bytes / 2, b->top_bytes - leader_bytes), 0);
        b->high_bytes = leader_bytes + b->spread_bytes;
        return;
    }
    uint64_t budget_bytes = h->goal.budget_bytes, reached_bytes = b->leader.reached_bytes;
    uint64_t over_bytes =
        EBB_MIN(reached_bytes - EBB_MIN(reached_bytes, budget_bytes), budget_bytes);
    if (over_bytes) /* if not, it fits but stalls too long, and a lower limit would be no help */
        b->high_bytes -= b->spread_bytes;
    b->spread_bytes = over_bytes ? 2 * (int64_t)over_bytes : b->spread_bytes / 2;
}

/* Goes on from the chain that has come lowest in a hunt for the smallest plan. The first round
 * tries limits from the highest down to that chain's at least. */
static void resume(const ebb_goal_search *h, bracket *b) {
    for (const ebb_chain *c = h->chains; c < h->chains + EBB_CHAINS; c++)
        if (c == h->chains || c->state.reached_bytes < b->leader.reached_bytes)
            ebb_placed_state_assign(&b->leader, &c->state);
    b->spread_bytes = EBB_MAX(b->top_bytes - b->leader.proposal.limit_bytes, b->spread_bytes);
}

void ebb_minimize_stall(ebb_goal_search *h) {
    enum { FIRST_SPREAD = 32 }; /* one part in so many */
    uint64_t height_bytes = ebb_layout_height_within(h->idles->cycle, h->goal.budget_bytes);
    int64_t top_bytes = EBB_MIN((int64_t)height_bytes, h->idles->peak_bytes - 1);
    bracket b = {top_bytes, top_bytes, top_bytes / FIRST_SPREAD, {.reached_bytes = UINT64_MAX}};
    if (h->best)
        resume(h, &b);
    for (int round = 0, idle = 0; round < EBB_LOAD_ROUNDS && idle < EBB_PATIENCE; round++) {
        int64_t before_ns = h->best ? h->best->step_ns : INT64_MAX;
        bool changed = run_round(h, &b);
        close_in(h, &b);
        /* Once nothing could be faster, a second round may still move fewer bytes. */
        if ((round && ebb_goal_search_is_fastest(h)) || !ebb_goal_search_has_time(h))
            break;
        bool gained = h->best
                          ? before_ns - h->best->step_ns > h->best->step_ns / EBB_MIN_GAIN_DIVISOR
                          : changed;
        idle = gained ? 0 : idle + 1;
    }
    for (size_t i = 0; i < EBB_CHAINS; i++)
        ebb_placed_state_assign(&h->chains[i].state, &b.leader);
    free(b.leader.proposal.trips.at);
}
