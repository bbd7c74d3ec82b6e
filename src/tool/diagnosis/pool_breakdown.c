#include "tool/diagnosis/pool_breakdown.h"

static void set_reserved(ebb_memory_breakdown *breakdown, int64_t reserved_bytes) {
    int64_t cached_bytes = reserved_bytes - breakdown->live_bytes - breakdown->rounding_bytes;
    breakdown->reserved_bytes = reserved_bytes;
    breakdown->cached_bytes = EBB_MAX(cached_bytes, -1); /* a paged pool holds less than is live */
}

ebb_memory_breakdown ebb_memory_breakdown_at(const ebb_pool_cursor *pool) {
    const ebb_allocator_history *history = &pool->trace->history;
    ebb_memory_breakdown breakdown = {pool->live_bytes, pool->held_bytes - pool->live_bytes, -1, -1,
                                      -1};
    if (history->changes.count)
        set_reserved(&breakdown, EBB_MAX(pool->reserved_bytes, 0));
    return breakdown;
}

/* A recording only samples its pool's size, so the largest sample is used. */
static void add_usage(const ebb_trace *trace, ebb_memory_breakdown *breakdown) {
    EBB_EACH (usage, trace->gpu.usage) {
        set_reserved(breakdown, EBB_MAX(breakdown->reserved_bytes, (int64_t)usage->pool_bytes));
        if (usage->used_bytes && usage->used_bytes >= usage->pool_bytes)
            breakdown->outside_bytes =
                EBB_MAX(breakdown->outside_bytes, (int64_t)(usage->used_bytes - usage->pool_bytes));
    }
}

void ebb_memory_summary_make(const ebb_trace *trace, ebb_memory_summary *memory) {
    ebb_pool_cursor pool = {.trace = trace};
    while (!ebb_pool_cursor_is_initialized(&pool) && ebb_pool_cursor_advance(&pool))
        continue;
    ebb_memory_breakdown now = ebb_memory_breakdown_at(&pool);
    *memory = (ebb_memory_summary){
        now, now, now, now, pool.event + pool.change, .peak_held_bytes = pool.held_bytes};
    for (size_t i = pool.change; i < trace->history.changes.count; i++)
        memory->changes[trace->history.changes.at[i].kind]++;
    while (ebb_pool_cursor_advance(&pool)) {
        now = ebb_memory_breakdown_at(&pool);
        memory->peak_held_bytes = EBB_MAX(memory->peak_held_bytes, pool.held_bytes);
        if (now.live_bytes > memory->peak.live_bytes)
            memory->peak = now;
        if (now.reserved_bytes > memory->most_reserved.reserved_bytes ||
            (now.reserved_bytes == memory->most_reserved.reserved_bytes &&
             now.live_bytes > memory->most_reserved.live_bytes)) {
            memory->most_reserved = now;
            memory->most_reserved_position = pool.event + pool.change;
        }
    }
    memory->end = now;
    add_usage(trace, &memory->peak);
    add_usage(trace, &memory->most_reserved);
}
