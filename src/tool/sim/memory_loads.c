#include "tool/sim/memory_loads.h"

/* Turns differences into values and returns the highest. */
static uint64_t accumulate(int64_t *changes, uint32_t count) {
    int64_t peak_bytes = changes[0];
    for (uint32_t i = 1; i < count; i++) {
        changes[i] += changes[i - 1];
        peak_bytes = EBB_MAX(peak_bytes, changes[i]);
    }
    return (uint64_t)peak_bytes;
}

static int64_t *load_changes(const ebb_cycle *cycle, const ebb_swaps *swaps, bool rounded) {
    uint32_t count = cycle->tick_count;
    int64_t *changes = EBB_NEW(int64_t, count);
    bool *swapped = ebb_swapped_blocks(cycle, swaps);
    uint64_t *bytes = EBB_NEW(uint64_t, cycle->blocks.count);
    EBB_EACH (block, cycle->blocks) {
        size_t index = (size_t)(block - cycle->blocks.at);
        bytes[index] = !rounded         ? block->size_bytes
                       : swapped[index] ? ebb_window_bytes(cycle, block)
                                        : ebb_round_up(block->size_bytes, cycle->alignment_bytes);
        ebb_add_cyclic_range(changes, count, block->birth_tick, block->death_tick,
                             (int64_t)bytes[index]);
    }
    EBB_EACH (swap, *swaps)
        ebb_add_cyclic_range(changes, count, ebb_span_tick(cycle, swap->out_by),
                             ebb_span_tick(cycle, swap->in_after + 1),
                             -(int64_t)bytes[swap->block]);
    free(bytes);
    free(swapped);
    return changes;
}

int64_t *ebb_resident_loads(const ebb_cycle *cycle, const ebb_swaps *swaps) {
    int64_t *loads = load_changes(cycle, swaps, false);
    accumulate(loads, cycle->tick_count);
    return loads;
}

int64_t *ebb_live_loads(const ebb_plan *plan) {
    const ebb_cycle *cycle = plan->cycle;
    int64_t *own = ebb_tick_loads(ebb_original_cycle(plan));
    if (!plan->rebuilds)
        return own;
    int64_t *loads = EBB_NEW(int64_t, cycle->tick_count);
    for (uint32_t tick = 0, own_tick = 0, op = 0; tick < cycle->tick_count; tick++) {
        op += op + 1 < cycle->ops.count && tick >= cycle->ops.at[op + 1].span;
        loads[tick] = ebb_is_replay(plan->rebuilds, op) ? loads[tick - 1] : own[own_tick++];
    }
    free(own);
    return loads;
}

uint64_t ebb_resident_peak_bytes(const ebb_cycle *cycle, const ebb_swaps *swaps, bool rounded) {
    int64_t *changes = load_changes(cycle, swaps, rounded);
    uint64_t peak_bytes = accumulate(changes, cycle->tick_count);
    free(changes);
    return peak_bytes;
}

uint64_t ebb_host_peak_bytes(const ebb_cycle *cycle, const ebb_swaps *swaps) {
    if (!swaps->count)
        return 0;
    uint32_t count = (uint32_t)cycle->ops.count;
    int64_t *changes = EBB_NEW(int64_t, count);
    EBB_EACH (swap, *swaps)
        ebb_add_cyclic_range(
            changes, count, swap->out_after + 1, swap->in_by + 1,
            (int64_t)ebb_round_up(cycle->blocks.at[swap->block].size_bytes, cycle->page_bytes));
    uint64_t peak_bytes = accumulate(changes, count);
    free(changes);
    return peak_bytes;
}
