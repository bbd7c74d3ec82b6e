/* What a history that begins mid-run cannot show about other allocator settings. */
#ifndef EBB_TOOL_ALLOCATORS_TORCH_HISTORY_LIMITS_H
#define EBB_TOOL_ALLOCATORS_TORCH_HISTORY_LIMITS_H

#include "tool/allocators/torch_config.h"
#include "tool/trace/trace.h"

/* Whether it has no step, and allocates less than was live at its start. A replay under another
 * setting would then mostly pack the older blocks anew, in an order that the program never used. */
bool ebb_is_history_short(const ebb_trace *trace);

/* How much of what was cached at the start might stay unusable under expandable segments: up to a
 * page of each hole between live blocks. If the file has no segments, all of it. */
uint64_t ebb_initial_stuck_bytes(const ebb_trace *trace, const ebb_torch_config *config);

#endif
