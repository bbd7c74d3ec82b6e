/* As in PyTorch, growing visits each hole that unmapping has left in the pool. */
#include "tool/allocators/torch_expandable.h"

static uint64_t expandable_bytes(const ebb_pool_chunk *all, uint32_t chunk) {
    const ebb_pool_chunk *next = &all[all[chunk].next];
    return all[chunk].size_bytes + (next->state == EBB_CHUNK_UNMAPPED ? next->size_bytes : 0);
}

uint32_t ebb_expandable_prefer(const ebb_chunks *chunks, uint32_t best) {
    const ebb_pool_chunk *all = chunks->all.at;
    while (expandable_bytes(all, best) > all[best].size_bytes) {
        uint32_t next = ebb_chunks_fit(chunks, all[best].pool,
                                       (ebb_pair){all[best].size_bytes, all[best].address + 1});
        if (!next || expandable_bytes(all, next) >= expandable_bytes(all, best))
            break;
        best = next;
    }
    return best;
}

/* The start of the lowest run of idle chunks that has a hole and is long enough, or 0. */
static uint32_t find_run(const ebb_chunks *chunks, uint32_t pool, uint64_t size_bytes) {
    const ebb_pool_chunk *all = chunks->all.at;
    ebb_pair hole;
    for (uint64_t from = 0;
         ebb_tree_ceiling(&chunks->pools.at[pool].unmapped, (ebb_pair){from, 0}, &hole);) {
        uint32_t first = (uint32_t)hole.second;
        if (all[all[first].prev].state == EBB_CHUNK_FREE)
            first = all[first].prev;
        for (uint32_t at = first; all[at].state != EBB_CHUNK_BUSY; at = all[at].next) {
            from = all[at].address + all[at].size_bytes;
            if (from - all[first].address >= size_bytes)
                return first;
        }
    }
    return 0;
}

/* Maps the low end of a hole, which then takes in its free neighbours. */
static bool map(ebb_cache *cache, uint32_t hole, uint64_t size_bytes) {
    ebb_chunks *chunks = &cache->chunks;
    const ebb_pool_chunk *chunk = &chunks->all.at[hole];
    size_bytes = ebb_round_up(EBB_MIN(size_bytes, chunk->size_bytes),
                              chunks->pools.at[chunk->pool].page_bytes);
    if (!ebb_cache_reserve(cache, size_bytes))
        return false;
    ebb_chunks_take(chunks, hole);
    if (size_bytes < chunk->size_bytes)
        ebb_chunks_release(chunks, ebb_chunks_split(chunks, hole, size_bytes), EBB_CHUNK_UNMAPPED);
    ebb_chunks_release(chunks, hole, EBB_CHUNK_FREE);
    return true;
}

uint32_t ebb_expandable_grow(ebb_cache *cache, uint32_t pool, uint64_t size_bytes,
                             uint64_t segment_address) {
    ebb_chunks *chunks = &cache->chunks;
    uint32_t chunk = find_run(chunks, pool, size_bytes);
    if (!chunk) {
        chunk = ebb_chunks_add_segment(chunks, pool, segment_address,
                                       ebb_cache_span_bytes(cache, pool, size_bytes));
        if (!chunk)
            return 0;
        ebb_chunks_release(chunks, chunk, EBB_CHUNK_UNMAPPED);
    }
    if (chunks->all.at[chunk].state == EBB_CHUNK_UNMAPPED && !map(cache, chunk, size_bytes))
        return 0;
    while (chunks->all.at[chunk].size_bytes < size_bytes) {
        ebb_pool_chunk so_far = chunks->all.at[chunk];
        if (!map(cache, chunk = so_far.next, size_bytes - so_far.size_bytes))
            return 0;
    }
    return chunk;
}

void ebb_expandable_unmap(ebb_cache *cache, uint32_t chunk) {
    ebb_chunks *chunks = &cache->chunks;
    ebb_pool_chunk whole = chunks->all.at[chunk];
    uint64_t page_bytes = chunks->pools.at[whole.pool].page_bytes;
    uint64_t head_bytes = ebb_chunk_head_bytes(&whole, page_bytes);
    uint64_t size_bytes = (whole.size_bytes - head_bytes) / page_bytes * page_bytes;
    ebb_chunks_take(chunks, chunk);
    uint32_t pages = head_bytes ? ebb_chunks_split(chunks, chunk, head_bytes) : chunk;
    if (head_bytes)
        ebb_chunks_release(chunks, chunk, EBB_CHUNK_FREE);
    if (head_bytes + size_bytes < whole.size_bytes)
        ebb_chunks_release(chunks, ebb_chunks_split(chunks, pages, size_bytes), EBB_CHUNK_FREE);
    ebb_chunks_release(chunks, pages, EBB_CHUNK_UNMAPPED);
    cache->reserved_bytes -= size_bytes;
    if (ebb_is_segment(&chunks->all.at[pages])) {
        ebb_chunks_take(chunks, pages);
        ebb_chunks_remove_segment(chunks, pages);
    }
}
