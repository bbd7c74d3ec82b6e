#include "tool/allocators/torch_history_limits.h"

#include "tool/trace/segments.h"

static uint64_t initial_live_bytes(const ebb_trace *trace) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < trace->history.initial_blocks; i++)
        bytes += trace->blocks.at[i].size_bytes;
    return bytes;
}

bool ebb_is_history_short(const ebb_trace *trace) {
    return !trace->counts[EBB_EVENT_STEP] && initial_live_bytes(trace) > trace->allocated_bytes / 2;
}

/* Blocks are sorted by address. A segment that has none is released whole. */
static uint64_t stuck_in_segment(const ebb_allocator_history *history,
                                 const ebb_pool_change *segment, uint64_t page_bytes,
                                 size_t *block) {
    uint64_t at = segment->address, end = ebb_segment_end(segment), stuck_bytes = 0;
    for (; *block < history->initial_blocks && history->locations.at[*block].address < end;
         ++*block) {
        const ebb_block_location *location = &history->locations.at[*block];
        if (location->address < at)
            continue;
        stuck_bytes += EBB_MIN(location->address - at, page_bytes);
        at = EBB_MIN(location->address + location->held_bytes, end);
    }
    /* A tail of up to 2 MiB comes from rounding a large segment, which pages do not need. */
    bool rounded = segment->size_bytes > EBB_TORCH_SMALL_SEGMENT_BYTES &&
                   end - at <= EBB_TORCH_SMALL_SEGMENT_BYTES;
    return stuck_bytes + (at == segment->address || rounded ? 0 : EBB_MIN(end - at, page_bytes));
}

uint64_t ebb_initial_stuck_bytes(const ebb_trace *trace, const ebb_torch_config *config) {
    const ebb_allocator_history *history = &trace->history;
    uint64_t stuck_bytes = 0, unplaced_bytes = 0;
    for (size_t i = 0, block = 0; i < history->initial_changes; i++) {
        const ebb_pool_change *segment = &history->changes.at[i];
        if (!segment->address)
            unplaced_bytes += segment->size_bytes;
        else if (!segment->private_pool && history->locations.count)
            stuck_bytes += stuck_in_segment(history, segment, config->large_segment_bytes, &block);
    }
    return stuck_bytes + unplaced_bytes - EBB_MIN(unplaced_bytes, initial_live_bytes(trace));
}
