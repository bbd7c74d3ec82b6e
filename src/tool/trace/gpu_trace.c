/* The names of a GPU trace's enumerations, and its notes about missing data. */
#include "tool/trace/trace.h"

const char *const ebb_work_names[] = {"kernel", "copy", "set"};
const char *const ebb_no_swap_names[] = {"streams", "graph",   "exported",
                                         "unnamed", "scanned", "escaped"};

/* The host only queues work, and may be a whole step ahead of the GPU. */
void ebb_trace_retime(ebb_trace *trace) {
    int64_t *ends_ns = EBB_NEW(int64_t, trace->counts[EBB_EVENT_OP]);
    EBB_EACH (work, trace->gpu.work)
        if (work->op != EBB_NONE)
            ends_ns[work->op] = EBB_MAX(ends_ns[work->op], work->end_ns);
    int64_t done_ns = 0, queued_ns = 0;
    size_t op = 0, timed = 0;
    bool has_work = false; /* the latest op */
    for (size_t i = 0; i < trace->events.count; i++) {
        ebb_event *event = &trace->events.at[i];
        if (event->kind >= EBB_EVENT_OP)
            done_ns = queued_ns;
        if (event->kind == EBB_EVENT_OP) {
            queued_ns = EBB_MAX(queued_ns, ends_ns[op]);
            has_work = ends_ns[op++] > 0;
        }
        event->time_ns = EBB_MAX(event->time_ns, done_ns);
        timed = has_work ? i + 1 : timed;
    }
    trace->gpu.timed_events = trace->gpu.complete ? trace->events.count : timed;
    free(ends_ns);
}

const char *ebb_trace_missing_data(const ebb_trace *trace) {
    EBB_EACH (note, trace->gpu.notes)
        if (note->is_gap)
            return ebb_name(&trace->names, note->text);
    return NULL;
}
