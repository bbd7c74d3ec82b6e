/* Estimates the event times that a GPU recording would have had without ebbtide. Recording slows
 * the host and paging stalls the GPU, so the recorded times overstate how much of a copy can
 * overlap with compute. When in doubt, the estimate is the shorter time. */
#ifndef EBB_TOOL_TRACE_TIME_CORRECTION_H
#define EBB_TOOL_TRACE_TIME_CORRECTION_H

#include "tool/trace/trace.h"

/* Moves each event of a GPU's trace to when the work of the ops before it had ended, if that is
 * later. An op then lasts as long as its kernels, and a step as long as it took the GPU. */
void ebb_trace_retime(ebb_trace *trace);

/* Fills in gpu.corrected_ns and gpu.transfers, after ebb_trace_retime. Both stay empty if the trace
 * has no GPU work. */
void ebb_trace_correct_times(ebb_trace *trace);

/* An event's corrected time, or its recorded time if there is none. */
static inline int64_t ebb_corrected_ns(const ebb_trace *trace, size_t event) {
    return trace->gpu.corrected_ns.count ? trace->gpu.corrected_ns.at[event]
                                         : trace->events.at[event].time_ns;
}

#endif
