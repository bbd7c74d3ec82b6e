#include "tool/evict/search/anneal.h"

#include "tool/evict/search/greedy.h"
#include "tool/sim/replay.h"

#include <math.h>

#define BUSY_WEIGHT 1e-3       /* the cost of 1 ns of copying, in ns of stall */
#define EXCESS_WEIGHT 1e3      /* the cost of a byte over a constraint */
#define START_TEMPERATURE 0.01 /* as a fraction of (stall + a tenth of a typical copy) */

void ebb_saved_solution_assign(ebb_saved_solution *into, const ebb_saved_solution *from) {
    ebb_evictions evictions = into->evictions;
    ebb_evictions_assign(&evictions, &from->evictions);
    *into = *from;
    into->evictions = evictions;
}

ebb_annealer *ebb_annealer_new(const ebb_eviction_problem *problem, double temperature_scale,
                               uint64_t seed) {
    ebb_annealer *a = EBB_NEW(ebb_annealer, 1);
    ebb_solution_init(&a->solution, problem);
    ebb_copy_scheduler_init(&a->scheduler, &a->solution);
    a->moves = (ebb_move_state){&a->solution, .random = seed};
    a->temperature_scale = temperature_scale;
    return a;
}

void ebb_annealer_free(ebb_annealer *a) {
    ebb_move_state_free(&a->moves);
    ebb_copy_scheduler_free(&a->scheduler);
    ebb_solution_free(&a->solution);
    free(a);
}

double ebb_anneal_cost(ebb_annealer *a, double *stall_ns) {
    *stall_ns = ebb_copy_scheduler_run(&a->scheduler, a->moves.limit_bytes);
    return *stall_ns + BUSY_WEIGHT * a->scheduler.busy_ns +
           EXCESS_WEIGHT * (double)ebb_solution_excess_bytes(&a->solution);
}

static ebb_schedule simulate_schedule(const ebb_annealer *a) {
    const ebb_eviction_problem *problem = a->solution.problem;
    ebb_schedule schedule = {ebb_copy_scheduler_swaps(&a->scheduler), 0};
    schedule.step_ns = ebb_replay(problem->cycle, &schedule.swaps, &problem->link, NULL);
    return schedule;
}

/* Saves the solution if the simulator confirms that it is the best. Returns its cost, corrected by
 * the simulator if that ran. */
static double keep_if_best(ebb_annealer *a, double cost, double stall_ns,
                           ebb_saved_solution *best) {
    if (cost >= best->cost)
        return cost;
    if (!a->scheduler.exact) {
        ebb_schedule schedule = simulate_schedule(a);
        free(schedule.swaps.at);
        cost -= stall_ns;
        stall_ns = schedule.step_ns - (double)a->solution.problem->cycle->step_ns;
        cost += stall_ns;
    }
    if (cost < best->cost)
        ebb_saved_solution_assign(
            best, &(ebb_saved_solution){a->solution.evictions, a->moves.limit_bytes, stall_ns, cost,
                                        ebb_solution_excess_bytes(&a->solution) > 0});
    return cost;
}

static void consider(ebb_annealer *a, int64_t limit_bytes, ebb_saved_solution *best) {
    double stall_ns;
    a->moves.limit_bytes = EBB_MAX(limit_bytes, ebb_load_tree_peak(&a->solution.loads));
    if (a->moves.limit_bytes > best->limit_bytes)
        return;
    if (a->moves.limit_bytes < best->limit_bytes)
        best->cost = INFINITY;
    double cost = ebb_anneal_cost(a, &stall_ns);
    keep_if_best(a, cost, stall_ns, best);
}

void ebb_anneal_start(ebb_annealer *a, int64_t limit_bytes, ebb_saved_solution *saved) {
    bool has_previous = saved->limit_bytes;
    saved->limit_bytes = INT64_MAX;
    if (has_previous) {
        ebb_solution_set(&a->solution, &saved->evictions);
        a->moves.limit_bytes = limit_bytes;
        ebb_move_repair(&a->moves);
        consider(a, limit_bytes, saved);
    }
    for (unsigned rule = 0; rule < EBB_GREEDY_RULES; rule++) {
        ebb_solve_greedily(&a->solution, limit_bytes, rule);
        consider(a, limit_bytes, saved);
    }
    EBB_EACH (order, a->solution.problem->selector_orders) {
        ebb_solve_in_order(&a->solution, limit_bytes, order);
        consider(a, limit_bytes, saved);
    }
}

double ebb_move_work_ns(const ebb_annealer *a) {
    const ebb_eviction_problem *problem = a->solution.problem;
    return 1500 + 3.0 * (double)(problem->op_count + problem->intervals.count) +
           170.0 * (double)a->solution.evictions.count;
}

double ebb_anneal_start_work_ns(const ebb_annealer *a) {
    const ebb_eviction_problem *problem = a->solution.problem;
    return (double)(EBB_GREEDY_RULES + problem->selector_orders.count) *
           (ebb_move_work_ns(a) + 200.0 * (double)problem->intervals.count);
}

double ebb_anneal(ebb_annealer *a, double work_ns, double target_stall_ns, int64_t deadline_ns,
                  ebb_saved_solution *best) {
    ebb_move_state *moves = &a->moves;
    ebb_solution_set(&a->solution, &best->evictions);
    moves->limit_bytes = best->limit_bytes;
    double stall_ns, cost = ebb_anneal_cost(a, &stall_ns);
    ebb_move_note_stalls(moves, &a->scheduler);
    double start_temperature_ns =
        a->temperature_scale * START_TEMPERATURE *
        (stall_ns + 0.1 * a->scheduler.busy_ns / (double)(2 * best->evictions.count + 1));
    double done_ns = 0;
    while (done_ns < work_ns && (best->stall_ns > target_stall_ns || best->exceeds_limits) &&
           best->evictions.count && ebb_now_ns() < deadline_ns) {
        double temperature_ns = start_temperature_ns * (1 - done_ns / work_ns);
        done_ns += ebb_move_work_ns(a);
        double max_cost = cost - temperature_ns * log(1 - ebb_random_unit(&moves->random));
        double next = ebb_move_random(moves) ? ebb_anneal_cost(a, &stall_ns) : INFINITY;
        if (next <= max_cost && (next = keep_if_best(a, next, stall_ns, best)) <= max_cost) {
            cost = next;
            ebb_move_note_stalls(moves, &a->scheduler);
        } else {
            ebb_move_undo(moves);
        }
    }
    return done_ns;
}

ebb_schedule ebb_saved_solution_schedule(ebb_annealer *a, const ebb_saved_solution *saved) {
    ebb_solution_set(&a->solution, &saved->evictions);
    ebb_copy_scheduler_run(&a->scheduler, saved->limit_bytes);
    return simulate_schedule(a);
}
