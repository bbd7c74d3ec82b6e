/* The clock of a GPU's recording, as it would have run without ebbtide. Recording slows the host,
 * and paging stops the GPU, so the recorded times would give copies cover that they will not have.
 * Where it is in doubt, this clock leaves time out. */
#ifndef EBB_TOOL_TRACE_TIME_CORRECTION_H
#define EBB_TOOL_TRACE_TIME_CORRECTION_H

#include "tool/trace/trace.h"

/* Fills in gpu.stock_ns and gpu.transfers of a retimed trace. A trace with no work gets neither. */
void ebb_trace_correct_times(ebb_trace *trace);

/* An event's time on that clock, or as recorded if the trace has no such clock. */
static inline int64_t ebb_corrected_ns(const ebb_trace *trace, size_t event) {
    return trace->gpu.corrected_ns.count ? trace->gpu.corrected_ns.at[event]
                                         : trace->events.at[event].time_ns;
}

#endif
