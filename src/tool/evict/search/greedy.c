/* Sweeps the ops and, wherever the load is too high, evicts the best blocks that are idle there,
 * like Belady's cache policy. Then drops the evictions that later ones made unnecessary. O(n log
 * n). */
#include "tool/evict/search/greedy.h"

#include "base/btree.h"

#include <math.h>

/* `from` and `to` are the interval's, in the sweep's op numbers. */
static double priority(const ebb_eviction_problem *problem, const ebb_evictable_interval *interval,
                       int64_t from, int64_t to, unsigned rule) {
    double out_done_ns = ebb_problem_op_start_ns(problem, from) + interval->copy_ns[EBB_OUT];
    double in_start_ns = ebb_problem_op_start_ns(problem, to) - interval->copy_ns[EBB_IN];
    switch (rule) {
    case 0: /* needed again latest */
        return in_start_ns;
    case 1: /* can be out earliest */
        return -out_done_ns;
    case 2: /* out for longest */
        return in_start_ns - out_done_ns;
    default: /* most byte-time saved per unit of copying */
        return (in_start_ns - out_done_ns) * fmax((double)interval->useful_bytes, 1) /
               (interval->copy_ns[EBB_OUT] + interval->overhead_ns);
    }
}

/* Maps a higher priority to a lower key. */
static uint64_t key_of(double value) {
    union {
        double value;
        uint64_t bits;
    } key = {value};
    return key.bits >> 63 ? key.bits : ~key.bits & INT64_MAX;
}

static void enqueue(const ebb_eviction_problem *problem, ebb_tree *open, uint32_t index,
                    int64_t shift, unsigned rule) {
    const ebb_evictable_interval *interval = &problem->intervals.at[index];
    ebb_tree_insert(open, (ebb_pair){key_of(priority(problem, interval, interval->from + shift,
                                                     interval->to + shift, rule)),
                                     (uint64_t)index << 1 | (shift < 0)});
}

/* Returns false if nothing more can be evicted at this op. */
static bool evict_best(ebb_solution *solution, ebb_tree *open, uint32_t op) {
    const ebb_eviction_problem *problem = solution->problem;
    for (ebb_pair best; ebb_tree_ceiling(open, (ebb_pair){0, 0}, &best);) {
        ebb_tree_remove(open, best);
        uint32_t index = (uint32_t)(best.second >> 1);
        if (!solution->chosen[index] &&
            op + best.second % 2 * problem->op_count < problem->intervals.at[index].to) {
            ebb_solution_add_unsorted(solution, index);
            return true;
        }
    }
    return false;
}

/* Returns whether it evicted anything. Padding may raise the load at ops already passed, so one
 * sweep may not be enough. */
static bool sweep(ebb_solution *solution, int64_t limit_bytes, unsigned rule) {
    const ebb_eviction_problem *problem = solution->problem;
    uint32_t count = problem->op_count, next = 0;
    size_t before = solution->evictions.count;
    ebb_tree open = {0};
    for (uint32_t index = 0; index < problem->intervals.count; index++)
        if (problem->intervals.at[index].to > count)
            enqueue(problem, &open, index, -(int64_t)count, rule);
    for (uint32_t op = 0;
         (op = ebb_load_tree_first_above(&solution->loads, op, count, limit_bytes)) < count;) {
        for (; next < problem->intervals.count && problem->intervals.at[next].from <= op; next++)
            if (problem->intervals.at[next].to > op && !solution->chosen[next])
                enqueue(problem, &open, next, 0, rule);
        op += !evict_best(solution, &open, op);
    }
    ebb_tree_free(&open);
    return solution->evictions.count > before;
}

static void complete(ebb_solution *solution, int64_t limit_bytes, unsigned rule) {
    while (ebb_load_tree_peak(&solution->loads) > limit_bytes && sweep(solution, limit_bytes, rule))
        continue;
    ebb_solution_sort_and_prune(solution,
                                EBB_MAX(limit_bytes, ebb_load_tree_peak(&solution->loads)));
}

void ebb_solve_greedily(ebb_solution *solution, int64_t limit_bytes, unsigned rule) {
    ebb_solution_set(solution, &(ebb_evictions){0});
    complete(solution, limit_bytes, rule);
}

void ebb_solve_in_order(ebb_solution *solution, int64_t limit_bytes,
                        const ebb_interval_order *order) {
    ebb_solution_set(solution, &(ebb_evictions){0});
    for (size_t i = 0; i < order->count && ebb_load_tree_peak(&solution->loads) > limit_bytes; i++)
        ebb_solution_add_unsorted(solution, order->at[i]);
    complete(solution, limit_bytes, 0);
}
