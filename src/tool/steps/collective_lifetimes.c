#include "tool/steps/collective_lifetimes.h"

/* Its lifetime is counted in the ops of its step that have begun. */
typedef struct {
    uint32_t block, alloc_op, free_op;
} buffer;

typedef struct {
    EBB_VEC(buffer) buffers; /* in allocation order */
    uint32_t op_count, block_count;
} step;

/* Reads events up to the given number of marks. Returns where they end, or 0 if the trace ends
 * first. */
static size_t read_step(const ebb_trace *trace, size_t begin, size_t marks, step *s) {
    ebb_map open = {0};
    s->buffers.count = s->op_count = s->block_count = 0;
    for (; marks && begin < trace->events.count; begin++) {
        const ebb_event *event = &trace->events.at[begin];
        marks -= event->kind == EBB_EVENT_STEP;
        s->op_count += event->kind == EBB_EVENT_OP;
        if (event->kind > EBB_EVENT_FREE)
            continue;
        s->block_count += event->kind == EBB_EVENT_ALLOC;
        if (!(trace->blocks.at[event->subject].no_swap_reasons >> EBB_NO_SWAP_EXPORTED & 1))
            continue;
        if (event->kind == EBB_EVENT_ALLOC) {
            ebb_map_put(&open, event->subject, (uint32_t)s->buffers.count);
            EBB_PUSH(s->buffers, {s->block_count - 1, s->op_count, EBB_NONE});
            continue;
        }
        uint32_t index = ebb_map_take(&open, event->subject);
        if (index < s->buffers.count)
            s->buffers.at[index].free_op = s->op_count;
    }
    ebb_map_free(&open);
    return marks ? 0 : begin;
}

/* The blocks allocated in a step are the cycle's last, in order. */
static void extend_lifetimes(const step *reference, const step *other, ebb_cycle *cycle) {
    if (other->op_count != reference->op_count || other->buffers.count != reference->buffers.count)
        return;
    for (size_t i = 0; i < reference->buffers.count; i++) {
        const buffer *own = &reference->buffers.at[i], *seen = &other->buffers.at[i];
        ebb_cycle_block *block =
            &cycle->blocks.at[cycle->blocks.count - reference->block_count + own->block];
        if (seen->alloc_op != own->alloc_op || seen->free_op <= own->free_op)
            continue;
        uint32_t death = seen->free_op < cycle->ops.count ? cycle->ops.at[seen->free_op].begin
                                                          : cycle->tick_count - 1;
        block->death_tick = EBB_MAX(block->death_tick, death);
    }
}

void ebb_extend_collective_lifetimes(const ebb_trace *trace, ebb_event_range range,
                                     ebb_cycle *cycle) {
    size_t marks = cycle->marks.count;
    if (cycle->kind != EBB_STEPS_MARKED || !marks)
        return;
    step reference = {0}, other = {0};
    if (read_step(trace, range.begin, marks, &reference) == range.end && reference.buffers.count &&
        reference.op_count == cycle->ops.count && reference.block_count <= cycle->blocks.count) {
        size_t first_marks = cycle->marks_before % marks;
        size_t begin = read_step(trace, 0, first_marks ? first_marks : marks, &other);
        while (begin && (begin = read_step(trace, begin, marks, &other)))
            extend_lifetimes(&reference, &other, cycle);
    }
    free(reference.buffers.at);
    free(other.buffers.at);
}
