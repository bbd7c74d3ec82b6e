/* A program that is recorded under a budget waits while it is paged. Under a plan it will not, so
 * that time is cut out of the trace's clock. */
#ifndef EBB_TOOL_TRACE_PAGING_TIME_H
#define EBB_TOOL_TRACE_PAGING_TIME_H

#include "tool/trace/trace.h"

typedef struct {
    int64_t begin_ns, end_ns;
} ebb_paging_wait;

/* Moves every time of the trace back by the waits before it, and adds them to paging_ns. They may
 * overlap and come in any order, and are overwritten. Paging first waits for the GPU's work, and
 * that part stays in. */
void ebb_trace_remove_paging_time(ebb_trace *trace, ebb_paging_wait *waits, size_t count);

#endif
