#include "tool/diagnosis/out_of_memory.h"

/* While an exception unwinds, the program frees much and allocates almost nothing. */
static bool is_fatal(const ebb_trace *trace, const ebb_pool_change *change) {
    enum { MAX_LATER_ALLOCATIONS = 16 };
    size_t count = trace->blocks.count;
    return count <= MAX_LATER_ALLOCATIONS ||
           trace->blocks.at[count - 1 - MAX_LATER_ALLOCATIONS].alloc_event < change->event;
}

/* A profiler gives the device's size, but not what was free. That was less than the request. */
static void find_room(const ebb_trace *trace, ebb_oom *oom) {
    int64_t capacity_bytes = (int64_t)trace->history.capacity_bytes;
    int64_t free_bytes = oom->change->device_free_bytes;
    oom->available_bytes = oom->breakdown.reserved_bytes + EBB_MAX(free_bytes, 0);
    oom->min_outside_bytes = -1;
    oom->exceeds_device =
        (capacity_bytes || free_bytes >= 0) &&
        (int64_t)oom->change->size_bytes > EBB_MAX(capacity_bytes, oom->available_bytes);
    if (free_bytes >= 0)
        oom->breakdown.outside_bytes = EBB_MAX(capacity_bytes - oom->available_bytes, -1);
    else if (capacity_bytes && oom->need_bytes > capacity_bytes)
        oom->available_bytes = capacity_bytes;
    else if (oom->breakdown.reserved_bytes >= 0)
        oom->min_outside_bytes =
            EBB_MAX(capacity_bytes - oom->available_bytes - (int64_t)oom->change->size_bytes, -1);
}

void ebb_oom_analyze(const ebb_trace *trace, ebb_oom *oom) {
    const ebb_pool_change *change = ebb_last_oom(&trace->history);
    *oom = (ebb_oom){.change = change};
    if (!change)
        return;
    oom->fatal = is_fatal(trace, change);
    ebb_pool_cursor pool = {trace, .tracks_addresses = true};
    while (ebb_pool_cursor_next_change(&pool) != change && ebb_pool_cursor_advance(&pool))
        continue;
    oom->breakdown = ebb_memory_breakdown_at(&pool);
    oom->need_bytes =
        pool.held_bytes + (int64_t)ebb_round_up(change->size_bytes, EBB_GPU_ALIGNMENT);
    find_room(trace, oom);
    ebb_free_memory_find(&pool, change, &oom->free);
    oom->largest_free_bytes =
        trace->origin.source == EBB_SOURCE_SNAPSHOT ? oom->free.largest_bytes[EBB_FREE_USABLE] : -1;
    ebb_pool_cursor_free(&pool);
}
