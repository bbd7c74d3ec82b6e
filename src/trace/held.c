/* In a large, ordinary segment the allocator never leaves a free block of 1 MiB or less, so a gap
 * of that size belongs to the block below it. A block from before the history may hide such a
 * remainder in a wider gap, until the next block there shows where it ends. */
#include "trace/held.h"

#include "trace/pool.h"

enum { SMALL_SEGMENT_BYTES = 2 << 20, UNSPLIT_BYTES = 1 << 20 };

/* Gives the block the gap above it, if that is too small to be free. */
static void close_gap(const ebb_pool *pool, ebb_spot *spot) {
    const ebb_pool_change *segment = ebb_segment_from(&pool->segments, spot->address);
    if (!segment || segment->address > spot->address || segment->kind != EBB_POOL_RESERVE ||
        segment->size_bytes <= SMALL_SEGMENT_BYTES)
        return;
    uint64_t end = ebb_segment_end(segment);
    ebb_pair next;
    if (ebb_tree_ceiling(&pool->blocks, (ebb_pair){spot->address + 1, 0}, &next))
        end = EBB_MIN(end, next.first);
    uint64_t room_bytes = end - spot->address;
    if (room_bytes > spot->held_bytes && room_bytes - spot->held_bytes <= UNSPLIT_BYTES)
        spot->held_bytes = room_bytes;
}

void ebb_infer_held_bytes(ebb_trace *trace) {
    ebb_spot *spots = trace->history.spots.at;
    size_t inherited = trace->history.inherited_blocks;
    bool *guessed = EBB_NEW(bool, trace->blocks.count);
    for (size_t i = 0; i < trace->blocks.count; i++)
        if ((guessed[i] = !spots[i].held_bytes))
            spots[i].held_bytes = ebb_round_up(trace->blocks.at[i].size_bytes, EBB_GPU_ALIGNMENT);
    ebb_pool pool = {trace, .maps = true};
    while (!ebb_pool_has_begun(&pool))
        ebb_pool_step(&pool);
    for (size_t i = 0; i < inherited; i++)
        if (guessed[i])
            close_gap(&pool, &spots[i]);
    for (size_t block = inherited; block < trace->blocks.count; block++) {
        while (pool.event <= trace->blocks.at[block].born)
            ebb_pool_step(&pool);
        if (guessed[block])
            close_gap(&pool, &spots[block]);
        ebb_pair below;
        if (inherited &&
            ebb_tree_floor(&pool.blocks, (ebb_pair){spots[block].address - 1, UINT64_MAX},
                           &below) &&
            below.second < inherited && guessed[below.second])
            close_gap(&pool, &spots[below.second]);
    }
    ebb_pool_free(&pool);
    free(guessed);
}
