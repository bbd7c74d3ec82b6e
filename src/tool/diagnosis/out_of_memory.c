#include "tool/diagnosis/out_of_memory.h"

/* Neighbouring mappings of an expandable segment are one range. */
static uint64_t range_end(const ebb_segments *segments, const ebb_pool_change *first) {
    uint64_t end = ebb_segment_end(first);
    for (const ebb_pool_change *next;
         first->kind == EBB_POOL_MAP && (next = ebb_segment_from(segments, end)) &&
         next->address == end && next->kind == EBB_POOL_MAP && next->stream == first->stream;)
        end = ebb_segment_end(next);
    return end;
}

/* While an exception unwinds, the program frees much and allocates almost nothing. */
static bool is_fatal(const ebb_trace *trace, const ebb_pool_change *change) {
    enum { MAX_LATER_ALLOCATIONS = 16 };
    size_t count = trace->blocks.count;
    return count <= MAX_LATER_ALLOCATIONS ||
           trace->blocks.at[count - 1 - MAX_LATER_ALLOCATIONS].alloc_event < change->event;
}

static void scan_segment(const ebb_pool_cursor *pool, uint64_t begin, uint64_t end, ebb_oom *oom) {
    const ebb_block_location *locations = pool->trace->history.locations.at;
    ebb_segment_holder holder = {EBB_NONE, .segment_bytes = end - begin};
    for (uint64_t at = begin; at < end;) {
        ebb_pair next;
        bool found = ebb_tree_ceiling(&pool->blocks, (ebb_pair){at, 0}, &next) && next.first < end;
        uint64_t free_bytes = (found ? next.first : end) - at;
        holder.free_bytes += free_bytes;
        oom->largest_free_bytes = EBB_MAX(oom->largest_free_bytes, (int64_t)free_bytes);
        if (!found)
            break;
        if (!holder.block_count++ ||
            locations[next.second].held_bytes > locations[holder.block].held_bytes)
            holder.block = (uint32_t)next.second;
        at = next.first + EBB_MAX(locations[next.second].held_bytes, 1);
    }
    if (holder.block_count && holder.free_bytes)
        EBB_PUSH(oom->holders, holder);
}

static int most_free_first(const void *left, const void *right) {
    const ebb_segment_holder *a = left, *b = right;
    EBB_ORDER_BY(b->free_bytes, a->free_bytes);
    return EBB_COMPARE(a->block, b->block);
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
    oom->available_bytes = oom->breakdown.reserved_bytes + EBB_MAX(change->device_free_bytes, 0);
    if (change->device_free_bytes >= 0)
        oom->breakdown.outside_bytes =
            EBB_MAX((int64_t)trace->history.capacity_bytes - oom->available_bytes, -1);
    oom->largest_free_bytes = trace->origin.source == EBB_SOURCE_SNAPSHOT ? 0 : -1;
    uint64_t end = 0;
    for (const ebb_pool_change *first; (first = ebb_segment_from(&pool.segments, end));)
        scan_segment(&pool, first->address, end = range_end(&pool.segments, first), oom);
    EBB_SORT(oom->holders, most_free_first);
    ebb_pool_cursor_free(&pool);
}
