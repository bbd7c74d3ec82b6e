/* Infers from PyTorch's allocator history how much memory the program could use, and which releases
 * were forced by running out of it. */
#ifndef EBB_TOOL_ALLOCATORS_TORCH_AVAILABLE_MEMORY_H
#define EBB_TOOL_ALLOCATORS_TORCH_AVAILABLE_MEMORY_H

#include "tool/trace/trace.h"

typedef struct {
    uint64_t peak_reserved_bytes; /* as recorded; 0 if unknown */
    uint64_t room_bytes;          /* the most it could reserve at its last OOM, or 0 */
    uint64_t load_bytes;          /* the peak load if every request had succeeded */
    bool *forced; /* by change: a release caused by a request, not by empty_cache() */
} ebb_headroom;

void ebb_headroom_find(const ebb_trace *trace, ebb_headroom *headroom);
void ebb_headroom_free(ebb_headroom *headroom);

#endif
