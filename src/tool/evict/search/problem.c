#include "tool/evict/search/problem.h"

#include "tool/sim/launch_delay.h"
#include "tool/sim/shared_copies.h"

#include <math.h>

enum { STEPS_TIMED = 5 };

/* Until it is swapped. A dropped block has a window already. */
static bool is_in_region(const ebb_cycle_block *block) {
    return block->size_varies && !block->rebuilt && !block->rebuilt_as;
}

/* Blocks whose sizes vary apart share a region, which is as large at every op as at its fullest
 * tick. Returns that tick. */
static uint32_t find_loads(ebb_eviction_problem *problem) {
    const ebb_cycle *cycle = problem->cycle;
    ebb_cycle inside = *cycle, outside = *cycle;
    inside.blocks = outside.blocks = (__typeof__(cycle->blocks)){0};
    EBB_EACH (block, cycle->blocks) {
        ebb_cycle *part = is_in_region(block) ? &inside : &outside;
        EBB_PUSH(part->blocks, *block);
    }
    int64_t *region_bytes = ebb_tick_loads(&inside);
    uint32_t fullest = 0;
    for (uint32_t tick = 0; tick < cycle->tick_count; tick++)
        fullest = region_bytes[tick] > region_bytes[fullest] ? tick : fullest;
    problem->loads = ebb_op_loads(&outside);
    for (uint32_t op = 0; op < problem->op_count; op++) {
        problem->loads[op] += region_bytes[fullest];
        problem->peak_bytes = EBB_MAX(problem->peak_bytes, problem->loads[op]);
    }
    free(region_bytes);
    free(inside.blocks.at);
    free(outside.blocks.at);
    return fullest;
}

static void add_interval(ebb_eviction_problem *problem, uint32_t block, ebb_op_interval ops) {
    uint32_t count = problem->op_count, from = ops.after + 1, shift = from / count * count;
    uint32_t to = EBB_MIN(ops.before, ops.after + count);
    if (from >= to)
        return;
    const ebb_link *link = &problem->link;
    uint64_t size_bytes = problem->cycle->blocks.at[block].size_bytes;
    ebb_evictable_interval interval = {
        block,
        from - shift,
        to - shift,
        shift,
        .padded_bytes =
            (int64_t)ebb_window_bytes(problem->cycle, &problem->cycle->blocks.at[block]),
        .overhead_ns = ebb_swap_call_ns(problem->cycle, size_bytes) +
                       problem->launch_delay_ns_per_byte * (double)size_bytes};
    const ebb_padding *padding = &problem->paddings[block];
    interval.useful_bytes = is_in_region(&problem->cycle->blocks.at[block])
                                ? padding->region_bytes / 2
                                : interval.padded_bytes - 2 * padding->bytes;
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++) {
        interval.copy_ns[direction] = ebb_copy_ns(link, direction, size_bytes);
        interval.duplex_ns[direction] =
            fmax(interval.copy_ns[direction],
                 (double)link->latency_ns +
                     (double)size_bytes * 1e9 / (double)link->duplex_bytes_per_s[direction]);
    }
    EBB_PUSH(problem->intervals, interval);
}

static ebb_padding padding_of(const ebb_cycle *cycle, const ebb_cycle_block *block,
                              uint32_t fullest_tick) {
    uint32_t count = (uint32_t)cycle->ops.count;
    int64_t size_bytes = (int64_t)block->size_bytes;
    int64_t bytes =
        (int64_t)ebb_window_bytes(cycle, block) - (is_in_region(block) ? 0 : size_bytes);
    if (block->life == EBB_LIFE_PERSISTENT)
        return (ebb_padding){0, count, bytes, 0};
    uint32_t from = ebb_ops_before(cycle, block->birth_tick) + count;
    uint32_t to = ebb_ops_before(cycle, block->death_tick) + count;
    from -= ebb_span_tick(cycle, from) > block->birth_tick + cycle->tick_count;
    to += ebb_span_tick(cycle, to) < block->death_tick + cycle->tick_count;
    bool fills_region = is_in_region(block) && block->birth_tick <= fullest_tick &&
                        fullest_tick < block->death_tick;
    return (ebb_padding){from, to, bytes, fills_region ? size_bytes : 0};
}

static void add_block(ebb_eviction_problem *problem, uint32_t index, uint32_t fullest_tick) {
    const ebb_cycle *cycle = problem->cycle;
    const ebb_cycle_block *block = &cycle->blocks.at[index];
    if (!ebb_is_swappable(cycle, block) || (block->scanned && !cycle->swap_scanned))
        return;
    problem->paddings[index] = padding_of(cycle, block, fullest_tick);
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
        ebb_launch_delay_ns_per_byte(cycle, link),
        count,
        .paddings = EBB_NEW(ebb_padding, cycle->blocks.count),
        .copy_ops = {ebb_next_copy_ops(cycle, EBB_OUT), ebb_next_copy_ops(cycle, EBB_IN)},
        .starts_ns = ebb_op_starts_over(cycle, STEPS_TIMED)};
    uint32_t fullest_tick = find_loads(problem);
    for (uint32_t block = 0; block < cycle->blocks.count; block++)
        add_block(problem, block, fullest_tick);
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
