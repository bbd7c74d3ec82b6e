#include "planner/planner.h"

void ebb_study_make(ebb_study *study) {
    ebb_steps_find(&study->trace, &study->steps);
    ebb_cycle_fold(&study->trace, &study->steps, &study->cycle);
}

void ebb_study_free(ebb_study *study) {
    ebb_cycle_free(&study->cycle);
    ebb_steps_free(&study->steps);
    ebb_trace_free(&study->trace);
}

const char *ebb_why_no_swaps(const ebb_study *study) {
    const ebb_trace *trace = &study->trace;
    if (!trace->counts[EBB_EVENT_READ] && !trace->counts[EBB_EVENT_WRITE])
        return "the trace has no accesses";
    if (!study->cycle.ops.count || !study->cycle.page_bytes)
        return "its step has no ops";
    return NULL;
}
