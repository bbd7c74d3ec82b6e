/* Measures how long steps took, from the times of their events. Declared in steps.h. */
#include "tool/steps/steps.h"

size_t ebb_count_timed_steps(const ebb_trace *trace, const ebb_event_range *all, size_t count) {
    while (trace->gpu.timed_events && count > 1 && all[count - 1].end > trace->gpu.timed_events)
        count--;
    return count;
}

int64_t ebb_median_step_ns(const ebb_trace *trace, const ebb_event_range *all, size_t count) {
    count = ebb_count_timed_steps(trace, all, count);
    int64_t *times_ns = EBB_NEW(int64_t, count);
    for (size_t i = 0; i < count; i++)
        times_ns[i] = ebb_event_range_ns(trace, all[i]);
    int64_t median = ebb_median(times_ns, count);
    free(times_ns);
    return median;
}

ebb_event_range ebb_step_boundaries(const ebb_trace *trace, ebb_event_range range) {
    size_t first = range.begin, last = EBB_MIN(range.end, trace->events.count - 1);
    if (first > 0 && trace->events.at[first - 1].kind == EBB_EVENT_STEP) {
        first--;
        last = range.end - 1;
    } else if (first > 0 && range.end == trace->events.count) {
        first--;
    }
    return (ebb_event_range){first, last};
}

int64_t ebb_event_range_ns(const ebb_trace *trace, ebb_event_range range) {
    if (range.begin == range.end)
        return 0;
    ebb_event_range ends = ebb_step_boundaries(trace, range);
    return EBB_MAX(trace->events.at[ends.end].time_ns - trace->events.at[ends.begin].time_ns, 0);
}

int64_t ebb_steady_ns(const ebb_trace *trace, const ebb_steps *steps) {
    return ebb_median_step_ns(trace, steps->steady.at, steps->steady.count);
}
