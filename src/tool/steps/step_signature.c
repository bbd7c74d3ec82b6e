#include "tool/steps/step_signature.h"

bool *ebb_trained_blocks(const ebb_trace *trace) {
    bool *trained = EBB_NEW(bool, trace->blocks.count);
    const ebb_event *events = trace->events.at;
    size_t first = 0, end = trace->counts[EBB_EVENT_STEP] ? trace->events.count : 0;
    while (first < end && events[first].kind != EBB_EVENT_STEP)
        first++;
    while (first < end && events[end - 1].kind != EBB_EVENT_STEP)
        end--;
    for (size_t i = first; i < end; i++)
        if (events[i].kind == EBB_EVENT_WRITE) {
            const ebb_block *block = &trace->blocks.at[events[i].subject];
            trained[events[i].subject] = block->alloc_event < first && block->free_event >= end;
        }
    return trained;
}

typedef struct {
    const ebb_trace *trace;
    bool *trained;
    uint64_t large_bytes;
    uint32_t item, detach; /* ops that read one number at most, though it be of a large block */
    ebb_step_signature shape;
    size_t open_ops;
    uint32_t name;     /* of the open op */
    uint64_t weighty;  /* the hash of what it has used of large and trained blocks */
    uint64_t of_trunk; /* and of the trained alone */
} viewer;

static uint64_t token(const ebb_event *event, uint64_t detail) {
    return ebb_mix(detail * EBB_EVENT_KINDS + event->kind + 1);
}

static void see(viewer *v, ebb_match_level view, uint64_t seen) {
    v->shape.hashes[view] = ebb_rolling_hash(v->shape.hashes[view], seen);
}

static void see_op(viewer *v, const ebb_event *event) {
    bool begins = event->kind == EBB_EVENT_OP;
    for (int view = 0; view <= EBB_MATCH_OPS; view++)
        see(v, view, token(event, begins ? event->subject : 0));
    if (begins && !v->open_ops++)
        v->name = event->subject;
    if (begins || !v->open_ops || --v->open_ops)
        return;
    if (v->weighty && v->name != v->item && v->name != v->detach)
        see(v, EBB_MATCH_MAJOR_OPS, ebb_mix(v->weighty + v->name));
    if (v->of_trunk)
        see(v, EBB_MATCH_WEIGHT_OPS, ebb_mix(v->of_trunk + v->name));
    v->weighty = v->of_trunk = 0;
}

static void see_block(viewer *v, const ebb_event *event) {
    uint64_t size_bytes = v->trace->blocks.at[event->subject].size_bytes;
    bool trained = v->trained[event->subject];
    uint64_t blind = token(event, trained ? size_bytes : 0);
    see(v, EBB_MATCH_EXACT, token(event, size_bytes));
    see(v, EBB_MATCH_EVENTS, blind);
    v->shape.end_bytes += ebb_load_change(v->trace, event);
    v->shape.end_blocks += (event->kind == EBB_EVENT_ALLOC) - (event->kind == EBB_EVENT_FREE);
    if (event->kind == EBB_EVENT_FREE)
        return;
    if (ebb_is_access(event) || !v->open_ops)
        see(v, EBB_MATCH_OPS, blind);
    if (trained || size_bytes >= v->large_bytes)
        v->weighty = ebb_rolling_hash(v->weighty, blind);
    if (trained && event->kind == EBB_EVENT_WRITE)
        v->shape.updates += ebb_mix(event->subject + 1);
    if (trained)
        v->of_trunk = ebb_rolling_hash(v->of_trunk, blind);
}

ebb_step_signatures ebb_step_signatures_make(const ebb_trace *trace) {
    viewer v = {trace, ebb_trained_blocks(trace),
                .large_bytes = ebb_page_for_load(trace->origin.page_bytes, trace->peak_load_bytes),
                .item = ebb_names_find(&trace->names, "aten::item"),
                .detach = ebb_names_find(&trace->names, "aten::detach")};
    ebb_step_signatures shapes = {0};
    EBB_RESERVE(shapes, trace->counts[EBB_EVENT_STEP]);
    for (size_t i = 0; i < trace->events.count; i++) {
        const ebb_event *event = &trace->events.at[i];
        ebb_step_signature *shape = &v.shape;
        if (ebb_refers_to_block(event))
            see_block(&v, event);
        else if (event->kind != EBB_EVENT_STEP)
            see_op(&v, event);
        shape->peak_bytes = EBB_MAX(shape->peak_bytes, shape->end_bytes);
        if (event->kind != EBB_EVENT_STEP)
            continue;
        for (int view = EBB_MATCH_OPS; !trace->counts[EBB_EVENT_OP] && view < EBB_MATCH_LEVELS;
             view++)
            shape->hashes[view] = shape->hashes[EBB_MATCH_EVENTS];
        shape->stretch.end = i + 1;
        if (ebb_is_paused_in(&trace->pauses, shape->stretch.begin, i + 1))
            for (int view = 0; view < EBB_MATCH_LEVELS; view++)
                shape->hashes[view] = ebb_mix(i); /* like no other */
        if (shape->stretch.begin)
            EBB_PUSH(shapes, *shape);
        *shape = (ebb_step_signature){
            .stretch.begin = i + 1, .end_bytes = shape->end_bytes, .end_blocks = shape->end_blocks};
    }
    free(v.trained);
    return shapes;
}

ebb_step_signature ebb_step_signatures_combine(const ebb_step_signature *first, size_t count) {
    ebb_step_signature whole = first[count - 1];
    whole.stretch.begin = first->stretch.begin;
    for (const ebb_step_signature *part = first; part < first + count - 1; part++) {
        whole.peak_bytes = EBB_MAX(whole.peak_bytes, part->peak_bytes);
        for (int view = 0; view < EBB_MATCH_LEVELS; view++)
            whole.hashes[view] = ebb_mix(whole.hashes[view]) + part->hashes[view];
    }
    return whole;
}
