/* Inherited segments and blocks are both in order of address. A block that is not, or that lies in
 * no segment, is left to be allocated like any other. */
#include "sim/inherit.h"

typedef struct {
    ebb_cache *cache;
    const ebb_history *history;
    uint32_t *chunks;
    size_t block, block_count; /* the next, and how many have addresses */
} heir;

/* Cuts the blocks out of a busy chunk that stands for [from, to), and frees the rest. */
static void furnish(heir *h, uint32_t rest, uint64_t from, uint64_t to) {
    ebb_chunks *chunks = &h->cache->chunks;
    h->cache->reserved_bytes += to - from;
    for (; h->block < h->block_count && h->history->spots.at[h->block].address < to; h->block++) {
        const ebb_spot *spot = &h->history->spots.at[h->block];
        if (spot->address < from || !spot->held_bytes || spot->held_bytes > to - spot->address)
            continue;
        if (spot->address > from) {
            uint32_t gap = rest;
            rest = ebb_chunks_split(chunks, gap, spot->address - from);
            ebb_chunks_give(chunks, gap, EBB_CHUNK_FREE);
        }
        h->chunks[h->block] = rest;
        h->cache->allocated_bytes += spot->held_bytes;
        from = spot->address + spot->held_bytes;
        rest = from < to ? ebb_chunks_split(chunks, rest, spot->held_bytes) : 0;
    }
    if (rest)
        ebb_chunks_give(chunks, rest, EBB_CHUNK_FREE);
}

static void inherit_segments(heir *h) {
    for (size_t i = 0; i < h->history->inherited_changes; i++) {
        const ebb_pool_change *segment = &h->history->changes.at[i];
        if (segment->kind != EBB_POOL_RESERVE || !segment->address || !segment->size_bytes)
            continue;
        uint32_t pool = ebb_cache_pool(h->cache, segment->stream,
                                       segment->size_bytes > EBB_TORCH_SMALL_SEGMENT_BYTES);
        furnish(h, ebb_chunks_open(&h->cache->chunks, pool, segment->address, segment->size_bytes),
                segment->address, segment->address + segment->size_bytes);
    }
}

bool ebb_inherit(ebb_cache *cache, const ebb_trace *trace, uint32_t *chunks) {
    const ebb_history *history = &trace->history;
    heir h = {cache, history, chunks, 0, history->spots.count ? history->inherited_blocks : 0};
    if (!cache->tuning.expandable)
        inherit_segments(&h);
    if (ebb_cache_reserve(cache, 0))
        return true;
    cache->flushes++;
    ebb_cache_empty(cache);
    return ebb_cache_reserve(cache, 0);
}
