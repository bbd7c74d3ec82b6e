#include "tool/evict/search/anneal.h"

#include "tool/evict/search/greedy.h"
#include "tool/sim/replay.h"

#include <math.h>

#define BUSY_WEIGHT 1e-3  /* of a nanosecond of copying, in nanoseconds of stall */
#define EXCESS_WEIGHT 1e3 /* the same, of a byte over a constraint */
#define HEAT 0.01         /* at first, as a share of the stall and a tenth of a typical copy */

void ebb_saved_solution_assign(ebb_saved_solution *into, const ebb_saved_solution *from) {
    ebb_evictions trips = into->trips;
    ebb_evictions_assign(&trips, &from->trips);
    *into = *from;
    into->trips = trips;
}

ebb_annealer *ebb_annealer_new(const ebb_eviction_problem *idles, double warmth, uint64_t seed) {
    ebb_annealer *a = EBB_NEW(ebb_annealer, 1);
    ebb_solution_init(&a->draft, idles);
    ebb_copy_scheduler_init(&a->table, &a->draft);
    a->mover = (ebb_move_state){&a->draft, .random = seed};
    a->warmth = warmth;
    return a;
}

void ebb_annealer_free(ebb_annealer *a) {
    ebb_move_state_free(&a->mover);
    ebb_copy_scheduler_free(&a->table);
    ebb_solution_free(&a->draft);
    free(a);
}

double ebb_anneal_cost(ebb_annealer *a, double *stall_ns) {
    *stall_ns = ebb_copy_scheduler_run(&a->table, a->mover.limit_bytes);
    return *stall_ns + BUSY_WEIGHT * a->table.busy_ns +
           EXCESS_WEIGHT * (double)ebb_solution_excess_bytes(&a->draft);
}

static ebb_schedule replayed(const ebb_annealer *a) {
    const ebb_eviction_problem *idles = a->draft.idles;
    ebb_schedule schedule = {ebb_copy_scheduler_swaps(&a->table), 0};
    schedule.step_ns = ebb_replay(idles->cycle, &schedule.swaps, &idles->link, NULL);
    return schedule;
}

/* Keeps the draft if the simulator agrees that it is the best. Returns its cost as best known. */
static double keep_if_best(ebb_annealer *a, double cost, double stall_ns,
                           ebb_saved_solution *best) {
    if (cost >= best->cost)
        return cost;
    if (!a->table.exact) {
        ebb_schedule schedule = replayed(a);
        free(schedule.swaps.at);
        cost -= stall_ns;
        stall_ns = schedule.step_ns - (double)a->draft.idles->cycle->step_ns;
        cost += stall_ns;
    }
    if (cost < best->cost)
        ebb_saved_solution_assign(
            best, &(ebb_saved_solution){a->draft.trips, a->mover.limit_bytes, stall_ns, cost,
                                        ebb_solution_excess_bytes(&a->draft) > 0});
    return cost;
}

static void consider(ebb_annealer *a, int64_t limit_bytes, ebb_saved_solution *best) {
    double stall_ns;
    a->mover.limit_bytes = EBB_MAX(limit_bytes, ebb_load_tree_peak(&a->draft.loads));
    if (a->mover.limit_bytes > best->limit_bytes)
        return;
    if (a->mover.limit_bytes < best->limit_bytes)
        best->cost = INFINITY;
    double cost = ebb_anneal_cost(a, &stall_ns);
    keep_if_best(a, cost, stall_ns, best);
}

void ebb_anneal_start(ebb_annealer *a, int64_t limit_bytes, ebb_saved_solution *proposal) {
    bool warm = proposal->limit_bytes;
    proposal->limit_bytes = INT64_MAX;
    if (warm) {
        ebb_solution_set(&a->draft, &proposal->trips);
        a->mover.limit_bytes = limit_bytes;
        ebb_move_repair(&a->mover);
        consider(a, limit_bytes, proposal);
    }
    for (unsigned rule = 0; rule < EBB_GREEDY_RULES; rule++) {
        ebb_solve_greedily(&a->draft, limit_bytes, rule);
        consider(a, limit_bytes, proposal);
    }
}

double ebb_move_work_ns(const ebb_annealer *a) {
    const ebb_eviction_problem *idles = a->draft.idles;
    return 1500 + 3.0 * (double)(idles->op_count + idles->gaps.count) +
           170.0 * (double)a->draft.trips.count;
}

double ebb_anneal_start_work_ns(const ebb_annealer *a) {
    return EBB_GREEDY_RULES * (ebb_move_work_ns(a) + 200.0 * (double)a->draft.idles->gaps.count);
}

double ebb_anneal(ebb_annealer *a, double work_ns, double enough_ns, int64_t deadline_ns,
                  ebb_saved_solution *best) {
    ebb_move_state *mover = &a->mover;
    ebb_solution_set(&a->draft, &best->trips);
    mover->limit_bytes = best->limit_bytes;
    double stall_ns, cost = ebb_anneal_cost(a, &stall_ns);
    ebb_move_note_stalls(mover, &a->table);
    double heat_ns = a->warmth * HEAT *
                     (stall_ns + 0.1 * a->table.busy_ns / (double)(2 * best->trips.count + 1));
    double done_ns = 0;
    while (done_ns < work_ns && (best->stall_ns > enough_ns || best->breaks_limits) &&
           best->trips.count && ebb_now_ns() < deadline_ns) {
        double cooled_ns = heat_ns * (1 - done_ns / work_ns);
        done_ns += ebb_move_work_ns(a);
        double most = cost - cooled_ns * log(1 - ebb_random_unit(&mover->random));
        double next = ebb_move_random(mover) ? ebb_anneal_cost(a, &stall_ns) : INFINITY;
        if (next <= most && (next = keep_if_best(a, next, stall_ns, best)) <= most) {
            cost = next;
            ebb_move_note_stalls(mover, &a->table);
        } else {
            ebb_move_undo(mover);
        }
    }
    return done_ns;
}

ebb_schedule ebb_saved_solution_schedule(ebb_annealer *a, const ebb_saved_solution *proposal) {
    ebb_solution_set(&a->draft, &proposal->trips);
    ebb_copy_scheduler_run(&a->table, proposal->limit_bytes);
    return replayed(a);
}
