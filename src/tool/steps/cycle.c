#include "tool/steps/cycle.h"

#include "base/binary_search.h"

void ebb_cycle_free(ebb_cycle *cycle) {
    ebb_names_free(&cycle->names);
    free(cycle->blocks.at);
    free(cycle->ops.at);
    free(cycle->uses.at);
    free(cycle->marks.at);
    free(cycle->use_flags.at);
    *cycle = (ebb_cycle){0};
}

uint32_t ebb_ops_before(const ebb_cycle *cycle, uint32_t tick) {
    uint32_t count = (uint32_t)cycle->ops.count;
    size_t begun = EBB_PARTITION_POINT(i, count, cycle->ops.at[i].begin < tick % cycle->tick_count);
    return tick / cycle->tick_count * count + (uint32_t)begun;
}

ebb_op_interval ebb_idle_after_use(const ebb_cycle *cycle, const ebb_cycle_block *block,
                                   uint32_t index) {
    const uint32_t *uses = &cycle->uses.at[block->first_use];
    if (index + 1 < block->use_count)
        return (ebb_op_interval){uses[index], uses[index + 1]};
    if (block->life == EBB_LIFE_PERSISTENT)
        return (ebb_op_interval){uses[index], uses[0] + (uint32_t)cycle->ops.count};
    uint32_t begun = ebb_ops_before(cycle, block->death_tick);
    return (ebb_op_interval){uses[index], EBB_MAX(begun, uses[index] + 1) - 1};
}

ebb_op_interval ebb_idle_before_first_use(const ebb_cycle *cycle, const ebb_cycle_block *block) {
    if (block->life == EBB_LIFE_PERSISTENT)
        return (ebb_op_interval){0, block->use_count ? 0 : (uint32_t)cycle->ops.count};
    uint32_t first_op = ebb_ops_before(cycle, block->birth_tick),
             begun = ebb_ops_before(cycle, block->death_tick);
    return (ebb_op_interval){first_op, block->use_count ? cycle->uses.at[block->first_use]
                                                        : EBB_MAX(begun, 1) - 1};
}

int64_t *ebb_tick_loads(const ebb_cycle *cycle) {
    uint32_t count = cycle->tick_count;
    int64_t *loads = EBB_NEW(int64_t, count);
    EBB_EACH (block, cycle->blocks)
        ebb_add_cyclic_range(loads, count, block->birth_tick, block->death_tick,
                             (int64_t)block->size_bytes);
    for (uint32_t tick = 1; tick < count; tick++)
        loads[tick] += loads[tick - 1];
    return loads;
}

int64_t *ebb_op_loads(const ebb_cycle *cycle) {
    int64_t *ticks = ebb_tick_loads(cycle), *loads = EBB_NEW(int64_t, cycle->ops.count);
    for (uint32_t op = 0; op < cycle->ops.count; op++)
        for (uint32_t tick = cycle->ops.at[op].span, end = ebb_span_tick(cycle, op + 1); tick < end;
             tick++)
            loads[op] = EBB_MAX(loads[op], ticks[tick % cycle->tick_count]);
    free(ticks);
    return loads;
}

double *ebb_op_starts_over(const ebb_cycle *cycle, size_t steps) {
    double *starts_ns = EBB_NEW(double, steps * cycle->ops.count + 1), *next = starts_ns + 1;
    for (size_t step = 0; step < steps; step++)
        for (size_t op = 0; op < cycle->ops.count; op++, next++)
            *next = next[-1] + (double)cycle->ops.at[op].duration_ns;
    return starts_ns;
}

double *ebb_op_starts(const ebb_cycle *cycle) {
    return ebb_op_starts_over(cycle, 1);
}

uint32_t *ebb_next_copy_ops(const ebb_cycle *cycle, ebb_direction direction) {
    uint32_t count = (uint32_t)cycle->ops.count, next = 0;
    while (next < count && !cycle->ops.at[next].copied_bytes[direction])
        next++;
    if (next == count)
        return NULL;
    uint32_t *copy_ops = EBB_NEW(uint32_t, count);
    next += count;
    for (uint32_t op = count; op-- > 0;)
        copy_ops[op] = next = cycle->ops.at[op].copied_bytes[direction] ? op : next;
    return copy_ops;
}

uint64_t ebb_cycle_peak_bytes(const ebb_cycle *cycle) {
    int64_t *loads = ebb_tick_loads(cycle), peak_bytes = 0;
    for (uint32_t tick = 0; tick < cycle->tick_count; tick++)
        peak_bytes = EBB_MAX(peak_bytes, loads[tick]);
    free(loads);
    return (uint64_t)peak_bytes;
}

static bool block_is_valid(const ebb_cycle *cycle, const ebb_cycle_block *block) {
    uint32_t ticks = cycle->tick_count;
    if (block->size_bytes > EBB_MAX_BLOCK_BYTES || block->life >= EBB_LIFE_KINDS ||
        block->birth_tick >= ticks || block->death_tick <= block->birth_tick ||
        block->death_tick - block->birth_tick > cycle->buffer_copies * ticks)
        return false;
    if (block->life == EBB_LIFE_PERSISTENT &&
        (block->birth_tick != 0 || block->death_tick != ticks))
        return false;
    if (block->size_varies && (!cycle->flexible || block->life != EBB_LIFE_TRANSIENT ||
                               block->death_tick > ticks || !block->size_bytes))
        return false;
    uint32_t end = ebb_ops_before(cycle, block->death_tick) + 1;
    for (uint32_t i = 0; i < block->use_count; i++) {
        const uint32_t *use = &cycle->uses.at[block->first_use + i];
        if (!cycle->ops.count || *use >= end || (i > 0 && *use <= use[-1]))
            return false;
    }
    return true;
}

ebb_status ebb_cycle_check(const ebb_cycle *cycle, ebb_error *err) {
    if (cycle->source >= EBB_SOURCES || cycle->kind >= EBB_STEPS_KINDS || cycle->tick_count < 1 ||
        cycle->tick_count > EBB_MAX_EVENTS || cycle->buffer_copies < 1 ||
        cycle->buffer_copies > EBB_MAX_BUFFER_COPIES ||
        !ebb_is_valid_alignment_and_page(cycle->alignment_bytes, cycle->page_bytes))
        return ebb_fail(err, EBB_BAD_INPUT,
                        "the cycle's source, length, alignment or page size is invalid");
    uint32_t free_from = 0;
    EBB_EACH (op, cycle->ops) {
        if (op->span < free_from || op->begin < op->span || op->end < op->begin ||
            op->end >= cycle->tick_count || op->duration_ns < 0)
            return ebb_fail(err, EBB_BAD_INPUT, "op %td is out of order", op - cycle->ops.at);
        free_from = op->end + 1;
    }
    EBB_EACH (mark, cycle->marks)
        if (*mark >= cycle->tick_count)
            return ebb_fail(err, EBB_BAD_INPUT, "a step mark lies outside the cycle");
    if (cycle->kind == EBB_STEPS_MARKED &&
        (!cycle->marks.count || cycle->marks.at[cycle->marks.count - 1] != cycle->tick_count - 1))
        return ebb_fail(err, EBB_BAD_INPUT, "the cycle does not end with a step mark");
    if (cycle->flexible && (cycle->kind != EBB_STEPS_MARKED || !cycle->ops.count))
        return ebb_fail(err, EBB_BAD_INPUT, "a flexible cycle needs step marks and ops");
    EBB_EACH (block, cycle->blocks)
        if (!block_is_valid(cycle, block))
            return ebb_fail(err, EBB_BAD_INPUT, "block %s has an invalid size or lifetime",
                            ebb_name(&cycle->names, block->label));
    return EBB_OK;
}
