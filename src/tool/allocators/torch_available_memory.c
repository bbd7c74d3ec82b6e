/* A history does not say why memory was released. The allocator releases it on its own only for a
 * request that no cached block can serve and that would exceed the available memory, and it then
 * reserves or fails at once. A release with all those signs counts as forced. */
#include "tool/allocators/torch_available_memory.h"

#include "tool/allocators/torch_config.h"
#include "tool/trace/pool_cursor.h"

/* If the device had enough free, a memory fraction set the limit, which is known only to be no less
 * than the peak. */
static void analyze_ooms(const ebb_trace *trace, const ebb_torch_config *config,
                         ebb_headroom *found) {
    ebb_pool_cursor pool = {.trace = trace};
    do {
        const ebb_pool_change *change = ebb_pool_cursor_next_change(&pool);
        if (!change || change->kind != EBB_POOL_OOM)
            continue;
        uint64_t free_bytes = (uint64_t)change->device_free_bytes;
        bool full = free_bytes < ebb_torch_segment_bytes(
                                     config, ebb_torch_block_bytes(config, change->size_bytes));
        found->room_bytes = full ? (uint64_t)EBB_MAX(pool.reserved_bytes, 0) + free_bytes
                                 : found->peak_reserved_bytes;
        found->load_bytes =
            EBB_MAX(found->load_bytes, (uint64_t)pool.live_bytes + change->size_bytes);
    } while (ebb_pool_cursor_advance(&pool));
    ebb_pool_cursor_free(&pool);
}

static bool is_release(const ebb_pool_change *change) {
    return change->kind == EBB_POOL_RELEASE || change->kind == EBB_POOL_UNMAP;
}

/* Whether the releases [first, end) were forced, given that `spare_bytes` more could have been
 * reserved. */
static bool is_forced(const ebb_trace *trace, const ebb_torch_config *config, size_t first,
                      size_t end, int64_t spare_bytes) {
    const ebb_pool_change *changes = trace->history.changes.at;
    uint32_t event = changes[first].event;
    int64_t added_bytes = 0;
    for (size_t i = end; i < trace->history.changes.count && changes[i].event == event; i++) {
        if (changes[i].kind == EBB_POOL_OOM)
            return true;
        if (is_release(&changes[i]))
            break;
        added_bytes += ebb_reserved_change(&changes[i]);
    }
    if (event >= trace->events.count || trace->events.at[event].kind != EBB_EVENT_ALLOC)
        return false;
    const ebb_block *block = &trace->blocks.at[trace->events.at[event].subject];
    uint64_t size_bytes = ebb_torch_block_bytes(config, block->size_bytes);
    int64_t segment_bytes = (int64_t)ebb_torch_segment_bytes(config, size_bytes);
    if (!changes[first].address) /* only the net change is known */
        return segment_bytes > spare_bytes;
    bool only_large = true;
    for (size_t i = first; i < end; i++) {
        bool large = changes[i].size_bytes > EBB_TORCH_SMALL_SEGMENT_BYTES;
        only_large &= large && changes[i].kind == EBB_POOL_RELEASE;
        if (changes[i].stream == block->stream && large == (size_bytes > EBB_TORCH_SMALL_BYTES) &&
            ebb_torch_may_reuse(config, size_bytes, changes[i].size_bytes))
            return false;
    }
    return added_bytes && (added_bytes > spare_bytes || (config->collect_above > 0 && only_large));
}

void ebb_headroom_find(const ebb_trace *trace, ebb_headroom *headroom) {
    const ebb_pool_change *changes = trace->history.changes.at;
    size_t count = trace->history.changes.count;
    ebb_torch_config config = ebb_torch_config_parse(trace->history.settings);
    int64_t reserved_bytes = 0, peak_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        reserved_bytes += ebb_reserved_change(&changes[i]);
        peak_bytes = EBB_MAX(peak_bytes, reserved_bytes);
    }
    *headroom = (ebb_headroom){peak_bytes, 0, trace->peak_load_bytes, EBB_NEW(bool, count)};
    if (ebb_last_oom(&trace->history))
        analyze_ooms(trace, &config, headroom);
    int64_t room_bytes = headroom->room_bytes ? (int64_t)headroom->room_bytes : peak_bytes;
    reserved_bytes = 0;
    for (size_t i = 0; i < count;) {
        size_t end = i;
        while (end < count && is_release(&changes[end]) && changes[end].event == changes[i].event)
            end++;
        bool forced = end > i && is_forced(trace, &config, i, end, room_bytes - reserved_bytes);
        do {
            headroom->forced[i] = forced;
            reserved_bytes += ebb_reserved_change(&changes[i]);
        } while (++i < end);
    }
}

void ebb_headroom_free(ebb_headroom *headroom) {
    free(headroom->forced);
}
