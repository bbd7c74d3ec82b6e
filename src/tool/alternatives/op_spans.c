#include "tool/alternatives/op_spans.h"

#include "base/binary_search.h"
#include "tool/trace/time_correction.h"

ebb_op_spans ebb_op_spans_of(const ebb_trace *trace) {
    ebb_op_spans spans = {0};
    EBB_RESERVE(spans, trace->counts[EBB_EVENT_OP]);
    uint32_t begin = EBB_NONE, count = (uint32_t)trace->events.count;
    size_t open = 0;
    int64_t began_ns = 0;
    for (uint32_t i = 0; i < count; i++) {
        const ebb_event *event = &trace->events.at[i];
        ebb_op_span *last = spans.count ? &spans.at[spans.count - 1] : NULL;
        if (event->kind == EBB_EVENT_ALLOC && !open)
            begin = EBB_MIN(begin, i);
        if (event->kind == EBB_EVENT_STEP)
            begin = EBB_NONE;
        if (event->kind == EBB_EVENT_OP_END && open)
            open--;
        if (last && (event->kind == EBB_EVENT_OP || event->kind == EBB_EVENT_OP_END))
            last->duration_ns = EBB_MAX(ebb_corrected_ns(trace, i) - began_ns, 0);
        if (event->kind != EBB_EVENT_OP)
            continue;
        begin = EBB_MIN(begin, i);
        if (last)
            last->end = begin;
        EBB_PUSH(spans, {begin, count, event->subject, 0});
        began_ns = ebb_corrected_ns(trace, i);
        begin = EBB_NONE;
        open++;
    }
    return spans;
}

uint32_t ebb_spans_before(const ebb_op_spans *spans, size_t event) {
    return (uint32_t)EBB_PARTITION_POINT(i, spans->count, spans->at[i].begin < event);
}
