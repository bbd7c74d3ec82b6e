#include "tool/trace/pool_cursor.h"

/* What a block takes of the pool. Where that was not recorded, its size, aligned. */
static uint64_t held_bytes(const ebb_trace *trace, uint32_t block) {
    return trace->history.spots.count
               ? trace->history.spots.at[block].held_bytes
               : ebb_round_up(trace->blocks.at[block].size_bytes, trace->origin.alignment_bytes);
}

const ebb_pool_change *ebb_pool_due(const ebb_pool *pool) {
    const ebb_history *history = &pool->trace->history;
    return pool->change < history->changes.count &&
                   history->changes.at[pool->change].event <= pool->event
               ? &history->changes.at[pool->change]
               : NULL;
}

bool ebb_pool_has_begun(const ebb_pool *pool) {
    return pool->event >= pool->trace->history.inherited_blocks &&
           pool->change >= pool->trace->history.inherited_changes;
}

static void take_event(ebb_pool *pool, const ebb_event *event) {
    const ebb_trace *trace = pool->trace;
    bool born = event->kind == EBB_EVENT_ALLOC;
    pool->live_bytes += ebb_load_change(trace, event);
    pool->held_bytes += (born ? 1 : -1) * (int64_t)held_bytes(trace, event->subject);
    if (!pool->maps || !trace->history.spots.count)
        return;
    ebb_pair spot = {trace->history.spots.at[event->subject].address, event->subject};
    if (spot.first)
        (born ? ebb_tree_insert : ebb_tree_remove)(&pool->blocks, spot);
}

bool ebb_pool_step(ebb_pool *pool) {
    const ebb_pool_change *change = ebb_pool_due(pool);
    if (change) {
        pool->reserved_bytes += ebb_reserved_change(change);
        if (pool->maps)
            ebb_segments_apply(&pool->segments, change, false);
        pool->change++;
        return true;
    }
    if (pool->event == pool->trace->events.count)
        return false;
    const ebb_event *event = &pool->trace->events.at[pool->event++];
    if (event->kind <= EBB_EVENT_FREE)
        take_event(pool, event);
    return true;
}

void ebb_pool_free(ebb_pool *pool) {
    ebb_segments_free(&pool->segments);
    ebb_tree_free(&pool->blocks);
}
