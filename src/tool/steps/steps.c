#include "tool/steps/steps.h"

#include "tool/steps/marked_steps.h"
#include "tool/steps/unmarked_steps.h"

/* Prefers a step with steady neighbours, which show the lifetimes of blocks that cross its ends. */
static size_t choose_reference(const ebb_steps *steps) {
    const ebb_event_range *steady = steps->steady.at;
    size_t count = steps->steady.count, reference = 0;
    int best = -1;
    for (size_t i = 0; i < count; i++) {
        int neighbours = 2 * (i > 0 && steady[i - 1].end == steady[i].begin) +
                         (i + 1 < count && steady[i].end == steady[i + 1].begin);
        if (neighbours > best) {
            best = neighbours;
            reference = i;
        }
    }
    return reference;
}

void ebb_steps_choose_reference(const ebb_trace *trace, ebb_steps *steps) {
    steps->reference = choose_reference(steps);
    ebb_event_range reference = steps->steady.at[steps->reference];
    for (size_t i = 0; i < reference.end; i++) {
        const ebb_event *event = &trace->events.at[i];
        if (i < reference.begin)
            steps->marks_before += event->kind == EBB_EVENT_STEP;
        else
            steps->period_events += ebb_refers_to_block(event);
    }
}

static void use_profiler_steps(const ebb_allocator_history *history, ebb_steps *steps) {
    int64_t *times_ns = EBB_NEW(int64_t, history->steps.count);
    for (size_t i = 0; i < history->steps.count; i++)
        times_ns[i] = history->steps.at[i].end_ns - history->steps.at[i].begin_ns;
    steps->count = history->steps.count;
    steps->step_ns = ebb_median(times_ns, steps->count);
    free(times_ns);
}

void ebb_steps_find(const ebb_trace *trace, ebb_steps *steps) {
    *steps = (ebb_steps){.count = trace->counts[EBB_EVENT_STEP], .step_ns = -1};
    if (steps->count >= 2 && ebb_find_marked_steps(trace, steps)) {
        steps->kind = EBB_STEPS_MARKED;
    } else if (steps->count == 0 && trace->origin.source != EBB_SOURCE_BUFFERS &&
               !ebb_trace_ends_in_failure(trace) && /* its repeats may be the layers of one step */
               ebb_find_unmarked_steps(trace, steps)) {
        steps->kind = EBB_STEPS_REPEATED;
        steps->count = steps->steady.count;
        steps->step_ns = ebb_steady_ns(trace, steps);
    } else {
        EBB_PUSH(steps->steady, {0, trace->events.count});
        bool whole_step = trace->origin.source == EBB_SOURCE_ACCESSES ||
                          trace->origin.source == EBB_SOURCE_EXECUTION;
        if (whole_step && trace->counts[EBB_EVENT_OP]) {
            steps->kind = EBB_STEPS_SINGLE;
            steps->count = 1;
            steps->step_ns = ebb_steady_ns(trace, steps);
        }
    }
    if (trace->history.steps.count)
        use_profiler_steps(&trace->history, steps);
    if (!ebb_is_timed(trace))
        steps->step_ns = -1;
    ebb_steps_choose_reference(trace, steps);
}

void ebb_steps_free(ebb_steps *steps) {
    free(steps->steady.at);
    free(steps->similar.at);
    *steps = (ebb_steps){0};
}
