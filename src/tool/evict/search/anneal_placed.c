#include "tool/evict/search/anneal_placed.h"

#include <math.h>

#define LATE_WEIGHT 4.0   /* of a nanosecond past the slowest step allowed */
#define SLACK_WEIGHT 0.1  /* of any other stall, when the smallest plan is wanted */
#define HEAT 1e-3         /* at first: the time to copy this share of the ceiling */
#define RECIPE_MOVES 0.03 /* shares of all moves */
#define LIMIT_MOVES 0.22

typedef struct {
    ebb_annealer *annealer;
    const ebb_cycle *cycle;
    const ebb_placed_round *round;
    ebb_stitch_pass pass;
    double ns_per_byte, work_ns;
    ebb_candidate_plan *best;
} joint;

bool ebb_candidate_plan_is_better(const ebb_candidate_plan *trial, const ebb_candidate_plan *other,
                                  ebb_goal goal, size_t placer) {
    uint64_t bytes = trial->layouts[placer].footprint_bytes;
    if ((double)trial->step_ns > goal.max_step_ns ||
        (goal.budget_bytes && bytes > goal.budget_bytes))
        return false;
    if (!other)
        return true;
    if (!goal.budget_bytes && bytes != other->layouts[placer].footprint_bytes)
        return bytes < other->layouts[placer].footprint_bytes;
    return trial->step_ns != other->step_ns ? trial->step_ns < other->step_ns
                                            : trial->moved_bytes < other->moved_bytes;
}

void ebb_placed_state_assign(ebb_placed_state *into, const ebb_placed_state *from) {
    ebb_saved_solution_assign(&into->proposal, &from->proposal);
    into->recipe = from->recipe;
    into->reached_bytes = from->reached_bytes;
}

static uint64_t ceiling_bytes(const ebb_placed_round *round, uint64_t reached_bytes) {
    double way_bytes = (double)(reached_bytes - EBB_MIN(reached_bytes, round->floor_bytes));
    return round->goal.budget_bytes ? round->goal.budget_bytes
                                    : reached_bytes - 1 - (uint64_t)(round->stride * way_bytes);
}

double ebb_placement_work_ns(const ebb_eviction_problem *idles, size_t trips) {
    const ebb_cycle *cycle = idles->cycle;
    return 750.0 * (double)(cycle->blocks.count * cycle->buffer_copies) + 20.0 * cycle->tick_count +
           3500.0 * (double)trips;
}

/* What a stall adds to the cost that the annealer gives it. */
static double surcharge(const joint *j, double stall_ns) {
    ebb_goal goal = j->round->goal;
    double late_ns = fmax((double)j->cycle->step_ns + stall_ns - goal.max_step_ns, 0);
    double weight = goal.budget_bytes         ? 1
                    : isinf(goal.max_step_ns) ? SLACK_WEIGHT / 100
                                              : SLACK_WEIGHT;
    return LATE_WEIGHT * late_ns + (weight - 1) * stall_ns;
}

/* Takes the schedule and the layout. */
static void offer(joint *j, ebb_schedule schedule, ebb_layout layout) {
    ebb_candidate_plan glance = {.moved_bytes = ebb_moved_bytes(j->cycle, &schedule.swaps),
                                 .step_ns = llround(schedule.step_ns)};
    glance.layouts[EBB_SEARCH_PLACER] = layout;
    if (!ebb_is_placed(&layout) || ebb_solution_excess_bytes(&j->annealer->draft) ||
        !ebb_candidate_plan_is_better(&glance, j->best, j->round->goal, EBB_SEARCH_PLACER)) {
        ebb_placement_free(&layout.placement);
        free(schedule.swaps.at);
        return;
    }
    ebb_candidate_plan_free(j->best);
    j->best = ebb_candidate_plan_new(j->cycle, schedule);
    j->best->layouts[EBB_SEARCH_PLACER] = layout;
}

/* The draft's cost, or infinity as soon as that is known to be above the most. */
static double evaluate(joint *j, double most) {
    ebb_annealer *a = j->annealer;
    double stall_ns, cost = ebb_anneal_cost(a, &stall_ns);
    j->work_ns += ebb_move_work_ns(a);
    if (cost + surcharge(j, stall_ns) > most)
        return INFINITY;
    ebb_schedule schedule = {ebb_copy_scheduler_swaps(&a->table), 0};
    ebb_lengthen_swaps(j->cycle, &a->draft.idles->link, &schedule);
    cost -= stall_ns;
    stall_ns = schedule.step_ns - (double)j->cycle->step_ns;
    cost += stall_ns + surcharge(j, stall_ns);
    j->pass.max_overflow_bytes = (uint64_t)fmin(fmax(most - cost, 0) / j->ns_per_byte, 0x1p62);
    ebb_layout layout = ebb_lay_out_once(j->cycle, &schedule.swaps, &j->pass);
    j->work_ns += ebb_placement_work_ns(a->draft.idles, schedule.swaps.count);
    offer(j, schedule, layout);
    return ebb_is_placed(&layout) ? cost + (double)j->pass.overflow_bytes * j->ns_per_byte
                                  : INFINITY;
}

static int64_t highest_limit_bytes(const joint *j) {
    int64_t height_bytes = (int64_t)ebb_layout_height_within(j->cycle, j->pass.ceiling_bytes);
    return EBB_MIN(height_bytes, j->annealer->draft.idles->peak_bytes - 1);
}

static bool move(joint *j) {
    ebb_move_state *mover = &j->annealer->mover;
    double kind = ebb_random_unit(&mover->random);
    if (kind < RECIPE_MOVES) {
        j->pass.heuristic = (unsigned)(ebb_random(&mover->random) % EBB_STITCH_HEURISTICS);
        return ebb_move_limit(mover, mover->limit_bytes);
    }
    if (kind > RECIPE_MOVES + LIMIT_MOVES)
        return ebb_move_random(mover);
    double change = pow(1e-3, ebb_random_unit(&mover->random)) * (double)mover->limit_bytes / 16;
    int64_t limit_bytes =
        mover->limit_bytes + (int64_t)(ebb_random(&mover->random) % 2 ? change : -change);
    return ebb_move_limit(mover, EBB_MIN(limit_bytes, highest_limit_bytes(j)));
}

static void keep(const joint *j, double cost, ebb_placed_state *state) {
    const ebb_annealer *a = j->annealer;
    ebb_saved_solution_assign(
        &state->proposal,
        &(ebb_saved_solution){a->draft.trips, a->mover.limit_bytes, .cost = cost});
    state->recipe = j->pass.heuristic;
}

/* Takes up the draft under the ceiling as it now is. Returns its cost. */
static double take_up(joint *j, ebb_placed_state *state) {
    ebb_move_state *mover = &j->annealer->mover;
    if (mover->limit_bytes > highest_limit_bytes(j) &&
        !ebb_move_limit(mover, highest_limit_bytes(j)))
        ebb_move_undo(mover);
    double cost = evaluate(j, INFINITY);
    ebb_move_note_stalls(mover, &j->annealer->table);
    keep(j, cost, state);
    return cost;
}

static void choose_recipe(joint *j, ebb_placed_state *state) {
    for (j->pass.heuristic = 0; j->pass.heuristic < EBB_STITCH_HEURISTICS; j->pass.heuristic++) {
        double cost = evaluate(j, state->proposal.cost);
        if (cost < state->proposal.cost)
            keep(j, cost, state);
    }
    j->pass.heuristic = state->recipe;
}

static uint64_t best_bytes(const joint *j) {
    return j->best ? j->best->layouts[EBB_SEARCH_PLACER].footprint_bytes : UINT64_MAX;
}

static bool lower_ceiling(joint *j) {
    if (j->round->goal.budget_bytes || best_bytes(j) > j->pass.ceiling_bytes)
        return false;
    j->pass.ceiling_bytes = ceiling_bytes(j->round, best_bytes(j));
    return true;
}

ebb_candidate_plan *ebb_anneal_placed(ebb_annealer *a, const ebb_placed_round *round,
                                      ebb_placed_state *state) {
    const ebb_eviction_problem *idles = a->draft.idles;
    joint j = {a,
               idles->cycle,
               round,
               {state->recipe, ceiling_bytes(round, state->reached_bytes),
                .deadline_ns = round->deadline_ns},
               .ns_per_byte = round->over_weight * 1e9 / (double)idles->link.bytes_per_s[EBB_OUT]};
    bool fresh = isinf(state->proposal.cost);
    ebb_solution_set(&a->draft, &state->proposal.trips);
    a->mover.limit_bytes = state->proposal.limit_bytes;
    take_up(&j, state);
    if (fresh)
        choose_recipe(&j, state);
    double cost = state->proposal.cost;
    double heat_ns =
        a->warmth * HEAT * (double)j.pass.ceiling_bytes * j.ns_per_byte / round->over_weight;
    while (j.work_ns < round->work_ns && ebb_now_ns() < round->deadline_ns) {
        if (lower_ceiling(&j)) {
            cost = take_up(&j, state);
            continue;
        }
        unsigned recipe = j.pass.heuristic;
        double cooled_ns = heat_ns * (1 - j.work_ns / round->work_ns);
        double most = cost - cooled_ns * log(1 - ebb_random_unit(&a->mover.random));
        j.work_ns += ebb_move_work_ns(a) / 2;
        double next = move(&j) ? evaluate(&j, most) : INFINITY;
        if (next > most) {
            ebb_move_undo(&a->mover);
            j.pass.heuristic = recipe;
            continue;
        }
        ebb_move_note_stalls(&a->mover, &a->table);
        if ((cost = next) < state->proposal.cost)
            keep(&j, cost, state);
    }
    state->reached_bytes = EBB_MIN(state->reached_bytes, best_bytes(&j));
    return j.best;
}
