#include "tool/evict/search/problem.h"

#include <math.h>

enum { STEPS_TIMED = 5 };

static void add_gap(ebb_eviction_problem *idles, uint32_t block, ebb_op_interval ops) {
    uint32_t count = idles->op_count, from = ops.after + 1, shift = from / count * count;
    uint32_t to = EBB_MIN(ops.before, ops.after + count);
    if (from >= to)
        return;
    const ebb_link *link = &idles->link;
    uint64_t size_bytes = idles->cycle->blocks.at[block].size_bytes;
    ebb_evictable_interval gap = {block, from - shift, to - shift, shift,
                                  .held_bytes =
                                      (int64_t)ebb_round_up(size_bytes, idles->cycle->page_bytes)};
    for (int way = EBB_OUT; way <= EBB_IN; way++) {
        gap.copy_ns[way] = ebb_copy_ns(link, way, size_bytes);
        gap.duplex_ns[way] = fmax(gap.copy_ns[way], (double)link->latency_ns +
                                                        (double)size_bytes * 1e9 /
                                                            (double)link->duplex_bytes_per_s[way]);
    }
    EBB_PUSH(idles->gaps, gap);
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

static void add_block(ebb_eviction_problem *idles, uint32_t index) {
    const ebb_cycle *cycle = idles->cycle;
    const ebb_cycle_block *block = &cycle->blocks.at[index];
    if (!ebb_is_swappable(cycle, block) || (block->scanned && !cycle->swap_scanned))
        return;
    idles->paddings[index] = padding_of(cycle, block);
    /* On a GPU, a block that no op has named yet may be some library's, and in use unseen. */
    if (cycle->source != EBB_SOURCE_CUDA)
        add_gap(idles, index, ebb_idle_before_first_use(cycle, block));
    for (uint32_t i = 0; i < block->use_count; i++)
        add_gap(idles, index, ebb_idle_after_use(cycle, block, i));
}

static int by_time(const void *left, const void *right) {
    const ebb_evictable_interval *a = left, *b = right;
    EBB_ORDER_BY(a->from, b->from);
    EBB_ORDER_BY(a->to, b->to);
    EBB_ORDER_BY(a->block, b->block);
    return EBB_COMPARE(a->shift, b->shift);
}

void ebb_eviction_problem_init(ebb_eviction_problem *idles, const ebb_cycle *cycle,
                               const ebb_link *link, uint64_t host_budget_bytes) {
    uint32_t count = (uint32_t)cycle->ops.count;
    *idles = (ebb_eviction_problem){
        cycle,
        *link,
        host_budget_bytes,
        count,
        .paddings = EBB_NEW(ebb_padding, cycle->blocks.count),
        .loads = ebb_op_loads(cycle),
        .copiers = {ebb_next_copy_ops(cycle, EBB_OUT), ebb_next_copy_ops(cycle, EBB_IN)},
        .starts_ns = ebb_op_starts_over(cycle, STEPS_TIMED)};
    for (uint32_t op = 0; op < count; op++)
        idles->peak_bytes = EBB_MAX(idles->peak_bytes, idles->loads[op]);
    for (uint32_t block = 0; block < cycle->blocks.count; block++)
        add_block(idles, block);
    EBB_SORT(idles->gaps, by_time);
}

void ebb_eviction_problem_free(ebb_eviction_problem *idles) {
    free(idles->gaps.at);
    free(idles->paddings);
    free(idles->loads);
    free(idles->copiers[EBB_OUT]);
    free(idles->copiers[EBB_IN]);
    free(idles->starts_ns);
}
