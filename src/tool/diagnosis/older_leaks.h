/* A snapshot's history is a ring of `max_entries` events, so it may show only the last steps of a
 * leak. The blocks that leaked earlier are still live, and their stacks name the same lines. */
#ifndef EBB_TOOL_DIAGNOSIS_OLDER_LEAKS_H
#define EBB_TOOL_DIAGNOSIS_OLDER_LEAKS_H

#include "tool/diagnosis/memory_growth.h"

/* Adds those blocks to a leak that has been measured. With only one or two steps, which are too
 * few to measure one, it looks for a line that keeps adding to many such blocks. */
void ebb_add_older_leaks(const ebb_trace *trace, ebb_growth *growth);

#endif
