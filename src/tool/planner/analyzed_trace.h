/* The planner's input: a trace together with its steps, the one repeating step (the cycle) that
 * is planned, and whether its blocks can be swapped. */
#ifndef EBB_TOOL_PLANNER_ANALYZED_TRACE_H
#define EBB_TOOL_PLANNER_ANALYZED_TRACE_H

#include "tool/steps/step_and_worker_kinds.h"

/* Follows "some blocks " or the like in a message. */
#define EBB_SCANNED_ADVICE                                                                         \
    "have uses that are known only from scanning kernel arguments; pass --swap-scanned to allow "  \
    "swapping them"

typedef struct {
    ebb_trace trace;
    ebb_steps steps;
    ebb_cycle cycle;   /* with worker threads, this and the steps are the largest worker's */
    bool swap_scanned; /* --swap-scanned */
    char *why_no_swaps;
    uint64_t scanned_bytes;  /* of the blocks that only --swap-scanned would allow swapping */
    uint64_t oom_need_bytes; /* if the trace ends out of memory, the load with the failed request */
    ebb_parts parts;
} ebb_analyzed_trace;

/* Set `trace` and `swap_scanned`, and zero the rest. Takes ownership of the trace. */
void ebb_analyzed_trace_init(ebb_analyzed_trace *analyzed);
void ebb_analyzed_trace_free(ebb_analyzed_trace *analyzed);

/* Why no block can be swapped, so that only placement is planned; or NULL. */
const char *ebb_why_no_swaps(const ebb_analyzed_trace *analyzed);

/* Whether it is a snapshot or a profiler trace, neither of which shows when tensors are used. */
static inline bool ebb_needs_recording(const ebb_analyzed_trace *analyzed) {
    ebb_source source = analyzed->trace.origin.source;
    return source == EBB_SOURCE_SNAPSHOT || source == EBB_SOURCE_PROFILE;
}

/* The one step time that reports show, and that slowdowns are relative to; -1 if unknown. For a
 * recording it is the cycle's, which leaves out what recording cost on a GPU. */
int64_t ebb_step_time_ns(const ebb_analyzed_trace *analyzed);

#endif
