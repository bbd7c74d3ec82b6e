#include "tool/steps/collective_lifetimes.h"

/* Its ends are counted in the ops of its step that have begun. */
typedef struct {
    uint32_t block, born, died;
} flight;

typedef struct {
    EBB_VEC(flight) flights; /* by birth */
    uint32_t op_count, block_count;
} step;

/* Reads so many marks' worth of events, and returns where they end; 0 if the trace does first. */
static size_t read_step(const ebb_trace *trace, size_t begin, size_t marks, step *s) {
    ebb_map open = {0};
    s->flights.count = s->op_count = s->block_count = 0;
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
            ebb_map_put(&open, event->subject, (uint32_t)s->flights.count);
            EBB_PUSH(s->flights, {s->block_count - 1, s->op_count, EBB_NONE});
            continue;
        }
        uint32_t index = ebb_map_take(&open, event->subject);
        if (index < s->flights.count)
            s->flights.at[index].died = s->op_count;
    }
    ebb_map_free(&open);
    return marks ? 0 : begin;
}

/* The blocks that are born in a step are the cycle's last, in order. */
static void outlast(const step *model, const step *other, ebb_cycle *cycle) {
    if (other->op_count != model->op_count || other->flights.count != model->flights.count)
        return;
    for (size_t i = 0; i < model->flights.count; i++) {
        const flight *own = &model->flights.at[i], *seen = &other->flights.at[i];
        ebb_cycle_block *block =
            &cycle->blocks.at[cycle->blocks.count - model->block_count + own->block];
        if (seen->born != own->born || seen->died <= own->died)
            continue;
        uint32_t death =
            seen->died < cycle->ops.count ? cycle->ops.at[seen->died].begin : cycle->tick_count - 1;
        block->death_tick = EBB_MAX(block->death_tick, death);
    }
}

void ebb_extend_collective_lifetimes(const ebb_trace *trace, ebb_event_range stretch,
                                     ebb_cycle *cycle) {
    size_t marks = cycle->marks.count;
    if (cycle->kind != EBB_STEPS_MARKED || !marks)
        return;
    step model = {0}, other = {0};
    if (read_step(trace, stretch.begin, marks, &model) == stretch.end && model.flights.count &&
        model.op_count == cycle->ops.count && model.block_count <= cycle->blocks.count) {
        size_t first_marks = cycle->marks_before % marks;
        size_t begin = read_step(trace, 0, first_marks ? first_marks : marks, &other);
        while (begin && (begin = read_step(trace, begin, marks, &other)))
            outlast(&model, &other, cycle);
    }
    free(model.flights.at);
    free(other.flights.at);
}
