/* In a large, ordinary segment the allocator never splits off a remainder that is small, so a gap
 * of that size belongs to the block below it. A block from before the history may hide such a
 * remainder in a wider gap, until the next block there shows where it ends. */
#include "tool/allocators/torch_block_sizes.h"

#include "tool/allocators/torch_config.h"
#include "tool/trace/pool_cursor.h"

/* Gives the block the gap above it, if that is too small to be free. One from before the settings
 * were made may have less room than they would give it. */
static void close_gap(const ebb_pool_cursor *pool, const ebb_torch_config *tuning, size_t block) {
    ebb_block_location *spot = &pool->trace->history.locations.at[block];
    const ebb_pool_change *segment = ebb_segment_from(&pool->segments, spot->address);
    if (!segment || segment->address > spot->address)
        return;
    bool whole = segment->kind == EBB_POOL_RESERVE;
    uint64_t end = whole ? ebb_segment_end(segment) : UINT64_MAX;
    ebb_pair next;
    if (ebb_tree_ceiling(&pool->blocks, (ebb_pair){spot->address + 1, 0}, &next))
        end = EBB_MIN(end, next.first);
    uint64_t room_bytes = end - spot->address,
             size_bytes = pool->trace->blocks.at[block].size_bytes;
    uint64_t most_bytes =
        spot->held_bytes + (whole ? ebb_torch_max_unsplit_bytes(tuning, spot->held_bytes) : 0);
    if (room_bytes >= size_bytes && room_bytes <= most_bytes)
        spot->held_bytes = room_bytes;
}

void ebb_infer_held_bytes(ebb_trace *trace) {
    ebb_block_location *spots = trace->history.locations.at;
    size_t inherited = trace->history.initial_blocks;
    ebb_torch_config tuning = ebb_torch_config_parse(trace->history.settings);
    tuning.expandable = false; /* each segment tells its own kind */
    bool *guessed = EBB_NEW(bool, trace->blocks.count);
    for (size_t i = 0; i < trace->blocks.count; i++)
        if ((guessed[i] = !spots[i].held_bytes))
            spots[i].held_bytes = ebb_torch_block_bytes(&tuning, trace->blocks.at[i].size_bytes);
    ebb_pool_cursor pool = {trace, .tracks_addresses = true};
    while (!ebb_pool_cursor_is_initialized(&pool))
        ebb_pool_cursor_advance(&pool);
    for (size_t i = 0; i < inherited; i++)
        if (guessed[i])
            close_gap(&pool, &tuning, i);
    for (size_t block = inherited; block < trace->blocks.count; block++) {
        while (pool.event <= trace->blocks.at[block].alloc_event)
            ebb_pool_cursor_advance(&pool);
        if (guessed[block])
            close_gap(&pool, &tuning, block);
        ebb_pair below;
        if (inherited &&
            ebb_tree_floor(&pool.blocks, (ebb_pair){spots[block].address - 1, UINT64_MAX},
                           &below) &&
            below.second < inherited && guessed[below.second])
            close_gap(&pool, &tuning, below.second);
    }
    ebb_pool_cursor_free(&pool);
    free(guessed);
}
