/* Goes through the ops, and wherever the load is too high takes the best gaps that are open, as
 * Belady's cache does. Then drops what later choices made needless. O(n log n). */
#include "tool/evict/search/greedy.h"

#include "base/btree.h"

#include <math.h>

/* `from` and `to` are the gap's, as the sweep counts ops. */
static double merit(const ebb_eviction_problem *idles, const ebb_evictable_interval *gap,
                    int64_t from, int64_t to, unsigned rule) {
    double left_ns = ebb_problem_op_start_ns(idles, from) + gap->copy_ns[EBB_OUT];
    double back_ns = ebb_problem_op_start_ns(idles, to) - gap->copy_ns[EBB_IN];
    double useful_bytes = (double)(gap->held_bytes - 2 * idles->paddings[gap->block].bytes);
    switch (rule) {
    case 0:
        return back_ns;
    case 1:
        return -left_ns;
    case 2:
        return back_ns - left_ns;
    default:
        return (back_ns - left_ns) * fmax(useful_bytes, 1) / gap->copy_ns[EBB_OUT];
    }
}

/* Keys that rise as merit falls. */
static uint64_t key_of(double value) {
    union {
        double value;
        uint64_t bits;
    } key = {value};
    return key.bits >> 63 ? key.bits : ~key.bits & INT64_MAX;
}

static void offer(const ebb_eviction_problem *idles, ebb_tree *open, uint32_t index, int64_t shift,
                  unsigned rule) {
    const ebb_evictable_interval *gap = &idles->gaps.at[index];
    ebb_tree_insert(open,
                    (ebb_pair){key_of(merit(idles, gap, gap->from + shift, gap->to + shift, rule)),
                               (uint64_t)index << 1 | (shift < 0)});
}

/* Returns false if no gap is left at this op. */
static bool take_best(ebb_solution *draft, ebb_tree *open, uint32_t op) {
    const ebb_eviction_problem *idles = draft->idles;
    for (ebb_pair best; ebb_tree_ceiling(open, (ebb_pair){0, 0}, &best);) {
        ebb_tree_remove(open, best);
        uint32_t index = (uint32_t)(best.second >> 1);
        if (!draft->taken[index] &&
            op + best.second % 2 * idles->op_count < idles->gaps.at[index].to) {
            ebb_solution_add_unsorted(draft, index);
            return true;
        }
    }
    return false;
}

/* Returns whether it took any. A block's padding may raise the load at ops already passed. */
static bool sweep(ebb_solution *draft, int64_t limit_bytes, unsigned rule) {
    const ebb_eviction_problem *idles = draft->idles;
    uint32_t count = idles->op_count, next = 0;
    size_t before = draft->trips.count;
    ebb_tree open = {0};
    for (uint32_t index = 0; index < idles->gaps.count; index++)
        if (idles->gaps.at[index].to > count)
            offer(idles, &open, index, -(int64_t)count, rule);
    for (uint32_t op = 0;
         (op = ebb_load_tree_first_above(&draft->loads, op, count, limit_bytes)) < count;) {
        for (; next < idles->gaps.count && idles->gaps.at[next].from <= op; next++)
            if (idles->gaps.at[next].to > op && !draft->taken[next])
                offer(idles, &open, next, 0, rule);
        op += !take_best(draft, &open, op);
    }
    ebb_tree_free(&open);
    return draft->trips.count > before;
}

void ebb_solve_greedily(ebb_solution *draft, int64_t limit_bytes, unsigned rule) {
    ebb_solution_set(draft, &(ebb_evictions){0});
    while (ebb_load_tree_peak(&draft->loads) > limit_bytes && sweep(draft, limit_bytes, rule))
        continue;
    ebb_solution_sort_and_prune(draft, EBB_MAX(limit_bytes, ebb_load_tree_peak(&draft->loads)));
}
