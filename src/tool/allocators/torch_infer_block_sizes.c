/* In a large, non-expandable segment the allocator never splits off a small remainder, so a gap of
 * that size belongs to the block below it. For a block older than the history, the remainder may be
 * part of a wider gap, until the next block placed there shows where it ends. */
#include "tool/allocators/torch_infer_block_sizes.h"

#include "tool/allocators/torch_config.h"
#include "tool/trace/pool_cursor.h"

/* Adds the gap above a block to it, if the gap is too small to be a free block. A block allocated
 * before the settings took effect may be smaller than they would make it. */
static void absorb_remainder(const ebb_pool_cursor *pool, const ebb_torch_config *config,
                             size_t block) {
    ebb_block_location *location = &pool->trace->history.locations.at[block];
    const ebb_pool_change *segment = ebb_segment_from(&pool->segments, location->address);
    if (!segment || segment->address > location->address)
        return;
    bool whole = segment->kind == EBB_POOL_RESERVE;
    uint64_t end = whole ? ebb_segment_end(segment) : UINT64_MAX;
    ebb_pair next;
    if (ebb_tree_ceiling(&pool->blocks, (ebb_pair){location->address + 1, 0}, &next))
        end = EBB_MIN(end, next.first);
    uint64_t extent_bytes = end - location->address,
             size_bytes = pool->trace->blocks.at[block].size_bytes;
    uint64_t max_bytes = location->held_bytes +
                         (whole ? ebb_torch_max_unsplit_bytes(config, location->held_bytes) : 0);
    if (extent_bytes >= size_bytes && extent_bytes <= max_bytes)
        location->held_bytes = extent_bytes;
}

void ebb_infer_held_bytes(ebb_trace *trace) {
    ebb_block_location *locations = trace->history.locations.at;
    size_t initial = trace->history.initial_blocks;
    ebb_torch_config config = ebb_torch_config_parse(trace->history.settings);
    config.expandable = false; /* decided for each segment */
    bool *inferred = EBB_NEW(bool, trace->blocks.count);
    for (size_t i = 0; i < trace->blocks.count; i++)
        if ((inferred[i] = !locations[i].held_bytes))
            locations[i].held_bytes =
                ebb_torch_block_bytes(&config, trace->blocks.at[i].size_bytes);
    ebb_pool_cursor pool = {trace, .tracks_addresses = true};
    while (!ebb_pool_cursor_is_initialized(&pool))
        ebb_pool_cursor_advance(&pool);
    for (size_t i = 0; i < initial; i++)
        if (inferred[i])
            absorb_remainder(&pool, &config, i);
    for (size_t block = initial; block < trace->blocks.count; block++) {
        while (pool.event <= trace->blocks.at[block].alloc_event)
            ebb_pool_cursor_advance(&pool);
        if (inferred[block])
            absorb_remainder(&pool, &config, block);
        ebb_pair below;
        if (initial &&
            ebb_tree_floor(&pool.blocks, (ebb_pair){locations[block].address - 1, UINT64_MAX},
                           &below) &&
            below.second < initial && inferred[below.second])
            absorb_remainder(&pool, &config, below.second);
    }
    ebb_pool_cursor_free(&pool);
    free(inferred);
}
