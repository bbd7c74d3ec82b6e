/* Iterates over a trace's events and its allocator's segment changes together, tracking the
 * recorded state of the memory pool. */
#ifndef EBB_TOOL_TRACE_POOL_CURSOR_H
#define EBB_TOOL_TRACE_POOL_CURSOR_H

#include "tool/trace/segments.h"
#include "tool/trace/trace.h"

/* Set `trace`, and optionally `tracks_addresses`; zero the rest. */
typedef struct {
    const ebb_trace *trace;
    bool tracks_addresses; /* maintain `segments` and `blocks`, which is slower */
    size_t event, change;  /* the next of each */
    int64_t live_bytes, held_bytes, reserved_bytes;
    ebb_segments segments;
    ebb_tree blocks; /* (address, block) */
} ebb_pool_cursor;

/* Applies the next change or event, whichever came first. False at the end. */
bool ebb_pool_cursor_advance(ebb_pool_cursor *pool);

/* The change that the next advance will apply, or NULL if an event comes first. */
const ebb_pool_change *ebb_pool_cursor_next_change(const ebb_pool_cursor *pool);

/* Whether the cursor has passed the blocks and segments that existed when the history began. */
bool ebb_pool_cursor_is_initialized(const ebb_pool_cursor *pool);

void ebb_pool_cursor_free(ebb_pool_cursor *pool);

#endif
