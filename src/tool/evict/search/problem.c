#include "tool/evict/search/problem.h"

#include <math.h>

enum { STEPS_TIMED = 5 };

static void add_interval(ebb_eviction_problem *problem, uint32_t block, ebb_op_interval ops) {
    uint32_t count = problem->op_count, from = ops.after + 1, shift = from / count * count;
    uint32_t to = EBB_MIN(ops.before, ops.after + count);
    if (from >= to)
        return;
    const ebb_link *link = &problem->link;
    uint64_t size_bytes = problem->cycle->blocks.at[block].size_bytes;
    ebb_evictable_interval interval = {
        block, from - shift, to - shift, shift,
        .padded_bytes = (int64_t)ebb_round_up(size_bytes, problem->cycle->page_bytes)};
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++) {
        interval.copy_ns[direction] = ebb_copy_ns(link, direction, size_bytes);
        interval.duplex_ns[direction] =
            fmax(interval.copy_ns[direction],
                 (double)link->latency_ns +
                     (double)size_bytes * 1e9 / (double)link->duplex_bytes_per_s[direction]);
    }
    EBB_PUSH(problem->intervals, interval);
}

static ebb_padding padding_of(const ebb_cycle *cycle, const ebb_cycle_block *block) {
    uint32_t count = (uint32_t)cycle->ops.count;
    int64_t bytes =
        (int64_t)(ebb_round_up(block->size_bytes, cycle->page_bytes) - block->size_bytes);
    if (block->life == EBB_LIFE_PERSISTENT)
        return (ebb_padding){0, count, bytes};
    uint32_t from = ebb_ops_before(cycle, block->birth_tick) + count;
    uint32_t to = ebb_ops_before(cycle, block->death_tick) + count;
    from -= ebb_span_tick(cycle, from) > block->birth_tick + cycle->tick_count;
    to += ebb_span_tick(cycle, to) < block->death_tick + cycle->tick_count;
    return (ebb_padding){from, to, bytes};
}

static void add_block(ebb_eviction_problem *problem, uint32_t index) {
    const ebb_cycle *cycle = problem->cycle;
    const ebb_cycle_block *block = &cycle->blocks.at[index];
    if (!ebb_is_swappable(cycle, block) || (block->scanned && !cycle->swap_scanned))
        return;
    problem->paddings[index] = padding_of(cycle, block);
    /* On a GPU, a block that no op has used yet may belong to a library that uses it unobserved. */
    if (cycle->source != EBB_SOURCE_CUDA)
        add_interval(problem, index, ebb_idle_before_first_use(cycle, block));
    for (uint32_t i = 0; i < block->use_count; i++)
        add_interval(problem, index, ebb_idle_after_use(cycle, block, i));
}

static int by_time(const void *left, const void *right) {
    const ebb_evictable_interval *a = left, *b = right;
    EBB_ORDER_BY(a->from, b->from);
    EBB_ORDER_BY(a->to, b->to);
    EBB_ORDER_BY(a->block, b->block);
    return EBB_COMPARE(a->shift, b->shift);
}

void ebb_eviction_problem_init(ebb_eviction_problem *problem, const ebb_cycle *cycle,
                               const ebb_link *link, uint64_t host_budget_bytes) {
    uint32_t count = (uint32_t)cycle->ops.count;
    *problem = (ebb_eviction_problem){
        cycle,
        *link,
        host_budget_bytes,
        count,
        .paddings = EBB_NEW(ebb_padding, cycle->blocks.count),
        .loads = ebb_op_loads(cycle),
        .copy_ops = {ebb_next_copy_ops(cycle, EBB_OUT), ebb_next_copy_ops(cycle, EBB_IN)},
        .starts_ns = ebb_op_starts_over(cycle, STEPS_TIMED)};
    for (uint32_t op = 0; op < count; op++)
        problem->peak_bytes = EBB_MAX(problem->peak_bytes, problem->loads[op]);
    for (uint32_t block = 0; block < cycle->blocks.count; block++)
        add_block(problem, block);
    EBB_SORT(problem->intervals, by_time);
}

void ebb_eviction_problem_free(ebb_eviction_problem *problem) {
    EBB_EACH (order, problem->selector_orders)
        free(order->at);
    free(problem->selector_orders.at);
    free(problem->intervals.at);
    free(problem->paddings);
    free(problem->loads);
    free(problem->copy_ops[EBB_OUT]);
    free(problem->copy_ops[EBB_IN]);
    free(problem->starts_ns);
}
