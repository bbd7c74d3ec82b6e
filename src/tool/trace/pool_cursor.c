#include "tool/trace/pool_cursor.h"

/* A block's size in the pool. If that was not recorded, its aligned size. */
static uint64_t held_bytes(const ebb_trace *trace, uint32_t block) {
    return trace->history.locations.count
               ? trace->history.locations.at[block].held_bytes
               : ebb_round_up(trace->blocks.at[block].size_bytes, trace->origin.alignment_bytes);
}

const ebb_pool_change *ebb_pool_cursor_next_change(const ebb_pool_cursor *pool) {
    const ebb_allocator_history *history = &pool->trace->history;
    return pool->change < history->changes.count &&
                   history->changes.at[pool->change].event <= pool->event
               ? &history->changes.at[pool->change]
               : NULL;
}

bool ebb_pool_cursor_is_initialized(const ebb_pool_cursor *pool) {
    return pool->event >= pool->trace->history.initial_blocks &&
           pool->change >= pool->trace->history.initial_changes;
}

static void apply_event(ebb_pool_cursor *pool, const ebb_event *event) {
    const ebb_trace *trace = pool->trace;
    bool is_alloc = event->kind == EBB_EVENT_ALLOC;
    pool->live_bytes += ebb_load_change(trace, event);
    pool->held_bytes += (is_alloc ? 1 : -1) * (int64_t)held_bytes(trace, event->subject);
    if (!pool->tracks_addresses || !trace->history.locations.count)
        return;
    ebb_pair location = {trace->history.locations.at[event->subject].address, event->subject};
    if (location.first)
        (is_alloc ? ebb_tree_insert : ebb_tree_remove)(&pool->blocks, location);
}

bool ebb_pool_cursor_advance(ebb_pool_cursor *pool) {
    const ebb_pool_change *change = ebb_pool_cursor_next_change(pool);
    if (change) {
        pool->reserved_bytes += ebb_reserved_change(change);
        if (pool->tracks_addresses)
            ebb_segments_apply(&pool->segments, change, false);
        pool->change++;
        return true;
    }
    if (pool->event == pool->trace->events.count)
        return false;
    const ebb_event *event = &pool->trace->events.at[pool->event++];
    if (event->kind <= EBB_EVENT_FREE)
        apply_event(pool, event);
    return true;
}

void ebb_pool_cursor_free(ebb_pool_cursor *pool) {
    ebb_segments_free(&pool->segments);
    ebb_tree_free(&pool->blocks);
}
