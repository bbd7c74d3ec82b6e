/* What a recorded history tells of the room that its program had. */
#ifndef EBB_TOOL_ALLOCATORS_TORCH_OOM_HEADROOM_H
#define EBB_TOOL_ALLOCATORS_TORCH_OOM_HEADROOM_H

#include "tool/trace/trace.h"

typedef struct {
    uint64_t peak_reserved_bytes; /* as recorded; 0 if unknown */
    uint64_t room_bytes;          /* the most that it could reserve at its last failure, or 0 */
    uint64_t load_bytes;          /* at the peak, had every request been met */
    bool *forced; /* by change: a release that a request brought on, and not empty_cache() */
} ebb_headroom;

void ebb_headroom_find(const ebb_trace *trace, ebb_headroom *pressure);
void ebb_headroom_free(ebb_headroom *pressure);

#endif
