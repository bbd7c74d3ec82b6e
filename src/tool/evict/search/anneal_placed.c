#include "tool/evict/search/anneal_placed.h"

#include "tool/evict/lengthen_swaps.h"

#include <math.h>

#define LATE_WEIGHT 4.0        /* the cost of 1 ns beyond the longest step allowed */
#define SLACK_WEIGHT 0.1       /* the cost of 1 ns of allowed stall, when minimising memory */
#define START_TEMPERATURE 1e-3 /* the time to copy this fraction of the ceiling */
#define HEURISTIC_MOVES 0.03   /* fractions of all moves */
#define LIMIT_MOVES 0.22

typedef struct {
    ebb_annealer *annealer;
    const ebb_cycle *cycle;
    const ebb_placed_round *round;
    ebb_stitch_pass pass;
    double ns_per_byte, work_ns;
    ebb_candidate_plan *best;
} placed_annealer;

void ebb_placed_state_assign(ebb_placed_state *into, const ebb_placed_state *from) {
    ebb_saved_solution_assign(&into->saved, &from->saved);
    into->heuristic = from->heuristic;
    into->reached_bytes = from->reached_bytes;
}

static uint64_t ceiling_bytes(const ebb_placed_round *round, uint64_t reached_bytes) {
    double distance_bytes = (double)(reached_bytes - EBB_MIN(reached_bytes, round->floor_bytes));
    return round->goal.budget_bytes
               ? round->goal.budget_bytes
               : reached_bytes - 1 - (uint64_t)(round->stride * distance_bytes);
}

double ebb_placement_work_ns(const ebb_eviction_problem *problem, size_t evictions) {
    const ebb_cycle *cycle = problem->cycle;
    return 750.0 * (double)(cycle->blocks.count * cycle->buffer_copies) + 20.0 * cycle->tick_count +
           3500.0 * (double)evictions;
}

/* Adjusts the annealer's cost of a stall for the goal. */
static double goal_penalty(const placed_annealer *p, double stall_ns) {
    ebb_goal goal = p->round->goal;
    double late_ns = fmax((double)p->cycle->step_ns + stall_ns - goal.max_step_ns, 0);
    double weight = goal.budget_bytes         ? 1
                    : isinf(goal.max_step_ns) ? SLACK_WEIGHT / 100
                                              : SLACK_WEIGHT;
    return LATE_WEIGHT * late_ns + (weight - 1) * stall_ns;
}

/* Takes ownership of the schedule and the layout. */
static void keep_if_best(placed_annealer *p, ebb_schedule schedule, ebb_layout layout) {
    ebb_candidate_plan summary = {.moved_bytes = ebb_moved_bytes(p->cycle, &schedule.swaps),
                                  .step_ns = llround(schedule.step_ns)};
    summary.layouts[EBB_SEARCH_PLACER] = layout;
    if (!ebb_is_placed(&layout) || ebb_solution_excess_bytes(&p->annealer->solution) ||
        !ebb_candidate_plan_is_better(&summary, p->best, p->round->goal, EBB_SEARCH_PLACER)) {
        ebb_placement_free(&layout.placement);
        free(schedule.swaps.at);
        return;
    }
    ebb_candidate_plan_free(p->best);
    p->best = ebb_candidate_plan_new(p->cycle, schedule);
    p->best->layouts[EBB_SEARCH_PLACER] = layout;
}

/* The solution's cost, or infinity as soon as it is known to exceed max_cost. */
static double evaluate(placed_annealer *p, double max_cost) {
    ebb_annealer *a = p->annealer;
    double stall_ns, cost = ebb_anneal_cost(a, &stall_ns);
    p->work_ns += ebb_move_work_ns(a);
    if (cost + goal_penalty(p, stall_ns) > max_cost)
        return INFINITY;
    ebb_schedule schedule = {ebb_copy_scheduler_swaps(&a->scheduler), 0};
    ebb_lengthen_swaps(p->cycle, &a->solution.problem->link, &schedule);
    cost -= stall_ns;
    stall_ns = schedule.step_ns - (double)p->cycle->step_ns;
    cost += stall_ns + goal_penalty(p, stall_ns);
    p->pass.max_overflow_bytes = (uint64_t)fmin(fmax(max_cost - cost, 0) / p->ns_per_byte, 0x1p62);
    ebb_layout layout = ebb_lay_out_once(p->cycle, &schedule.swaps, &p->pass);
    p->work_ns += ebb_placement_work_ns(a->solution.problem, schedule.swaps.count);
    keep_if_best(p, schedule, layout);
    return ebb_is_placed(&layout) ? cost + (double)p->pass.overflow_bytes * p->ns_per_byte
                                  : INFINITY;
}

static int64_t highest_limit_bytes(const placed_annealer *p) {
    int64_t height_bytes = (int64_t)ebb_layout_height_within(p->cycle, p->pass.ceiling_bytes);
    return EBB_MIN(height_bytes, p->annealer->solution.problem->peak_bytes - 1);
}

static bool move(placed_annealer *p) {
    ebb_move_state *moves = &p->annealer->moves;
    double kind = ebb_random_unit(&moves->random);
    if (kind < HEURISTIC_MOVES) {
        p->pass.heuristic = (unsigned)(ebb_random(&moves->random) % EBB_STITCH_HEURISTICS);
        return ebb_move_limit(moves, moves->limit_bytes);
    }
    if (kind > HEURISTIC_MOVES + LIMIT_MOVES)
        return ebb_move_random(moves);
    double change = pow(1e-3, ebb_random_unit(&moves->random)) * (double)moves->limit_bytes / 16;
    int64_t limit_bytes =
        moves->limit_bytes + (int64_t)(ebb_random(&moves->random) % 2 ? change : -change);
    return ebb_move_limit(moves, EBB_MIN(limit_bytes, highest_limit_bytes(p)));
}

static void save_state(const placed_annealer *p, double cost, ebb_placed_state *state) {
    const ebb_annealer *a = p->annealer;
    ebb_saved_solution_assign(
        &state->saved,
        &(ebb_saved_solution){a->solution.evictions, a->moves.limit_bytes, .cost = cost});
    state->heuristic = p->pass.heuristic;
}

/* Evaluates and saves the solution under the current ceiling. Returns its cost. */
static double restart(placed_annealer *p, ebb_placed_state *state) {
    ebb_move_state *moves = &p->annealer->moves;
    if (moves->limit_bytes > highest_limit_bytes(p) &&
        !ebb_move_limit(moves, highest_limit_bytes(p)))
        ebb_move_undo(moves);
    double cost = evaluate(p, INFINITY);
    ebb_move_note_stalls(moves, &p->annealer->scheduler);
    save_state(p, cost, state);
    return cost;
}

static void choose_heuristic(placed_annealer *p, ebb_placed_state *state) {
    for (p->pass.heuristic = 0; p->pass.heuristic < EBB_STITCH_HEURISTICS; p->pass.heuristic++) {
        double cost = evaluate(p, state->saved.cost);
        if (cost < state->saved.cost)
            save_state(p, cost, state);
    }
    p->pass.heuristic = state->heuristic;
}

static uint64_t best_bytes(const placed_annealer *p) {
    return p->best ? p->best->layouts[EBB_SEARCH_PLACER].footprint_bytes : UINT64_MAX;
}

static bool lower_ceiling(placed_annealer *p) {
    if (p->round->goal.budget_bytes || best_bytes(p) > p->pass.ceiling_bytes)
        return false;
    p->pass.ceiling_bytes = ceiling_bytes(p->round, best_bytes(p));
    return true;
}

ebb_candidate_plan *ebb_anneal_placed(ebb_annealer *a, const ebb_placed_round *round,
                                      ebb_placed_state *state) {
    const ebb_eviction_problem *problem = a->solution.problem;
    placed_annealer p = {a,
                         problem->cycle,
                         round,
                         {state->heuristic, ceiling_bytes(round, state->reached_bytes),
                          .deadline_ns = round->deadline_ns},
                         .ns_per_byte = round->overflow_weight * 1e9 /
                                        (double)problem->link.bytes_per_s[EBB_OUT]};
    bool fresh = isinf(state->saved.cost);
    ebb_solution_set(&a->solution, &state->saved.evictions);
    a->moves.limit_bytes = state->saved.limit_bytes;
    restart(&p, state);
    if (fresh)
        choose_heuristic(&p, state);
    double cost = state->saved.cost;
    double start_temperature_ns = a->temperature_scale * START_TEMPERATURE *
                                  (double)p.pass.ceiling_bytes * p.ns_per_byte /
                                  round->overflow_weight;
    while (p.work_ns < round->work_ns && ebb_now_ns() < round->deadline_ns) {
        if (lower_ceiling(&p)) {
            cost = restart(&p, state);
            continue;
        }
        unsigned heuristic = p.pass.heuristic;
        double temperature_ns = start_temperature_ns * (1 - p.work_ns / round->work_ns);
        double max_cost = cost - temperature_ns * log(1 - ebb_random_unit(&a->moves.random));
        p.work_ns += ebb_move_work_ns(a) / 2;
        double next = move(&p) ? evaluate(&p, max_cost) : INFINITY;
        if (next > max_cost) {
            ebb_move_undo(&a->moves);
            p.pass.heuristic = heuristic;
            continue;
        }
        ebb_move_note_stalls(&a->moves, &a->scheduler);
        if ((cost = next) < state->saved.cost)
            save_state(&p, cost, state);
    }
    state->reached_bytes = EBB_MIN(state->reached_bytes, best_bytes(&p));
    return p.best;
}
