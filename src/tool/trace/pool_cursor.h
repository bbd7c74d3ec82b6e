/* A walk through a trace that follows its allocator's pool, as it was recorded. */
#ifndef EBB_TOOL_TRACE_POOL_CURSOR_H
#define EBB_TOOL_TRACE_POOL_CURSOR_H

#include "tool/trace/segments.h"
#include "tool/trace/trace.h"

/* Begin with the trace, and `maps` if wanted; the rest is zeros. */
typedef struct {
    const ebb_trace *trace;
    bool tracks_addresses; /* keep the segments and blocks that have addresses, which is slower */
    size_t event, change;  /* the next of each */
    int64_t live_bytes, held_bytes, reserved_bytes;
    ebb_segments segments;
    ebb_tree blocks; /* (address, block) */
} ebb_pool_cursor;

/* Takes the next change or event, whichever came first. False at the end. */
bool ebb_pool_cursor_advance(ebb_pool_cursor *pool);

/* The change that the next step will take, or NULL if it will take none. */
const ebb_pool_change *ebb_pool_cursor_next_change(const ebb_pool_cursor *pool);

/* Whether the state in which the history began is yet whole. */
bool ebb_pool_cursor_is_initialized(const ebb_pool_cursor *pool);

void ebb_pool_cursor_free(ebb_pool_cursor *pool);

#endif
