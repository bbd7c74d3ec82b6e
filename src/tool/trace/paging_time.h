/* Removes paging stalls from a trace's times. A program recorded under a budget waits for paging,
 * which it will not do under a plan. */
#ifndef EBB_TOOL_TRACE_PAGING_TIME_H
#define EBB_TOOL_TRACE_PAGING_TIME_H

#include "tool/trace/trace.h"

typedef struct {
    int64_t begin_ns, end_ns;
} ebb_paging_wait;

/* Shifts every time in the trace back by the waits before it, and adds their total to paging_ns.
 * `waits` may overlap and be in any order, and is overwritten. Paging first waits for queued GPU
 * work; that time is kept. */
void ebb_trace_remove_paging_time(ebb_trace *trace, ebb_paging_wait *waits, size_t count);

#endif
