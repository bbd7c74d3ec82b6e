#include "tool/steps/repeat_kernels.h"

#include "base/binary_search.h"

/* The event at which its op began; for a kernel outside any op, the last before it started. */
static size_t event_of(const ebb_trace *trace, const uint32_t *op_events,
                       const ebb_gpu_work *work) {
    if (work->op != EBB_NONE)
        return op_events[work->op];
    size_t after =
        EBB_PARTITION_POINT(i, trace->events.count, trace->events.at[i].time_ns <= work->start_ns);
    return after ? after - 1 : 0;
}

bool ebb_repeats_hold_kernels(const ebb_trace *trace, const ebb_steps *steps) {
    if (trace->origin.source != EBB_SOURCE_PROFILE)
        return true;
    size_t count = steps->steady.count;
    uint32_t *op_events = EBB_NEW(uint32_t, trace->counts[EBB_EVENT_OP]);
    for (uint32_t i = 0, op = 0; i < trace->events.count; i++)
        if (trace->events.at[i].kind == EBB_EVENT_OP)
            op_events[op++] = i;
    int64_t *held_ns = EBB_NEW(int64_t, count);
    double total_ns = 0;
    EBB_EACH (work, trace->gpu.work) {
        if (work->kind != EBB_WORK_KERNEL)
            continue;
        size_t event = event_of(trace, op_events, work);
        size_t step = EBB_PARTITION_POINT(i, count, steps->steady.at[i].end <= event);
        int64_t length_ns = work->end_ns - work->start_ns;
        total_ns += (double)length_ns;
        if (step < count && steps->steady.at[step].begin <= event)
            held_ns[step] += EBB_MIN(length_ns, EBB_MAX_TIME_NS - held_ns[step]);
    }
    size_t lacking = 0;
    for (size_t i = 0; i < count; i++)
        lacking += 4 * (double)held_ns[i] * (double)count < total_ns;
    free(held_ns);
    free(op_events);
    return 4 * lacking < count;
}
