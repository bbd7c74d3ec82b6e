#include "tool/steps/step_index.h"

#include "base/binary_search.h"

static int by_block_then_op(const void *left, const void *right) {
    const ebb_access_ref *a = left, *b = right;
    EBB_ORDER_BY(a->block, b->block);
    return EBB_COMPARE(a->op, b->op);
}

typedef struct {
    ebb_step_index *step_index;
    uint32_t span; /* of the next op, once known */
    bool open;
    uint16_t thread; /* of the open op, or the last */
} step_reader;

static void begin_op(step_reader *r, const ebb_event *event, uint32_t index, uint32_t name) {
    uint32_t tick = r->step_index->tick_count;
    EBB_PUSH(r->step_index->ops, {0, name, EBB_MIN(r->span, tick), tick, .end = tick});
    EBB_PUSH(r->step_index->op_events, index);
    r->span = EBB_NONE;
    r->thread = event->thread;
}

static void add_access(step_reader *r, const ebb_event *event) {
    size_t count = r->step_index->ops.count;
    EBB_PUSH(r->step_index->accesses,
             {event->subject, (uint32_t)(count ? count - 1 : 0),
              !count || event->thread != r->thread, ebb_use_flags_of(event)});
    if (count && !r->open && event->kind == EBB_EVENT_WRITE)
        r->step_index->ops.at[count - 1].opaque = true;
}

void ebb_step_index_make(const ebb_trace *trace, ebb_event_range range,
                         ebb_step_index *step_index) {
    *step_index = (ebb_step_index){.ticks = EBB_NEW(uint32_t, range.end - range.begin)};
    step_reader r = {step_index, EBB_NONE, false, 0};
    bool has_ops = trace->counts[EBB_EVENT_OP] > 0;
    for (uint32_t i = 0; i < range.end - range.begin; i++) {
        const ebb_event *event = &trace->events.at[range.begin + i];
        uint32_t tick = step_index->ticks[i] = step_index->tick_count;
        if (ebb_is_access(event)) {
            if (!has_ops)
                begin_op(&r, event, i, EBB_NONE);
            add_access(&r, event);
            if (has_ops)
                continue;
        } else if (event->kind == EBB_EVENT_ALLOC && r.open) {
            add_access(&r, event);
        } else if (event->kind == EBB_EVENT_ALLOC) {
            r.span = EBB_MIN(r.span, tick);
        } else if (event->kind == EBB_EVENT_OP && !r.open) {
            begin_op(&r, event, i, event->subject);
            r.open = true;
        } else if (event->kind == EBB_EVENT_OP_END && r.open && event->thread == r.thread) {
            ebb_cycle_op *op = &step_index->ops.at[step_index->ops.count - 1];
            op->end = tick;
            op->replayable = event->flags & EBB_EVENT_REPLAYABLE;
            r.open = false;
        } else if (event->kind == EBB_EVENT_STEP) {
            EBB_PUSH(step_index->marks, tick);
        }
        step_index->tick_count++;
    }
    if (r.open)
        step_index->ops.at[step_index->ops.count - 1].end = step_index->tick_count - 1;
    ebb_step_index_sort(step_index);
}

void ebb_step_index_sort(ebb_step_index *step_index) {
    EBB_SORT(step_index->accesses, by_block_then_op);
}

void ebb_step_index_free(ebb_step_index *step_index) {
    free(step_index->ticks);
    free(step_index->ops.at);
    free(step_index->op_events.at);
    free(step_index->accesses.at);
    free(step_index->marks.at);
}

size_t ebb_step_index_find(const ebb_step_index *step_index, uint32_t block) {
    return EBB_PARTITION_POINT(i, step_index->accesses.count,
                               step_index->accesses.at[i].block < block);
}
