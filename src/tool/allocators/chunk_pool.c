#include "tool/allocators/chunk_pool.h"

/* Invented addresses lie within half of this from it, clear of any that a trace may have. */
#define MIDDLE (UINT64_C(1) << 62)

static uint32_t add(ebb_chunks *chunks, ebb_pool_chunk chunk) {
    uint32_t index = chunks->spare;
    if (index) {
        chunks->spare = chunks->all.at[index].next;
    } else {
        if (!chunks->all.count)
            EBB_PUSH(chunks->all, {0}); /* none, which passes for a busy neighbour */
        index = (uint32_t)chunks->all.count;
        EBB_PUSH(chunks->all, {0});
    }
    chunks->all.at[index] = chunk;
    return index;
}

static void drop(ebb_chunks *chunks, uint32_t index) {
    chunks->all.at[index].next = chunks->spare;
    chunks->spare = index;
}

static bool is_taken(const ebb_chunks *chunks, uint64_t address, uint64_t size_bytes) {
    ebb_pair below;
    return ebb_tree_floor(&chunks->segments, (ebb_pair){address + size_bytes, 0}, &below) &&
           below.first + below.second > address;
}

uint32_t ebb_chunks_add_segment(ebb_chunks *chunks, uint32_t pool, uint64_t address,
                                uint64_t size_bytes) {
    uint64_t given = address;
    if (!address || chunks->by_age || is_taken(chunks, address, size_bytes)) {
        if (size_bytes > MIDDLE / 2 - chunks->invented_bytes)
            return 0;
        address = chunks->rising || chunks->by_age ? MIDDLE + chunks->invented_bytes
                                                   : MIDDLE - chunks->invented_bytes - size_bytes;
        chunks->invented_bytes += size_bytes;
    }
    ebb_tree_insert(&chunks->segments, (ebb_pair){address, size_bytes});
    uint64_t shift = given ? given - address : 0;
    if (shift)
        ebb_tree_insert(&chunks->shifted, (ebb_pair){given, address});
    return add(chunks, (ebb_pool_chunk){address, size_bytes, address, shift, .pool = pool});
}

void ebb_chunks_remove_segment(ebb_chunks *chunks, uint32_t chunk) {
    const ebb_pool_chunk *gone = &chunks->all.at[chunk];
    ebb_tree_remove(&chunks->segments, (ebb_pair){gone->address, gone->size_bytes});
    if (gone->shift)
        ebb_tree_remove(&chunks->shifted, (ebb_pair){gone->address + gone->shift, gone->address});
    drop(chunks, chunk);
}

uint32_t ebb_chunks_at(const ebb_chunks *chunks, uint64_t address) {
    ebb_pair found;
    if (ebb_tree_ceiling(&chunks->shifted, (ebb_pair){address, 0}, &found) &&
        found.first == address)
        address = found.second;
    uint32_t chunk = ebb_map_get(&chunks->free, address);
    return chunk == EBB_NONE ? 0 : chunk;
}

uint32_t ebb_chunks_fit(const ebb_chunks *chunks, uint32_t pool, ebb_pair bound) {
    ebb_pair found;
    return ebb_tree_ceiling(&chunks->pools.at[pool].free, bound, &found)
               ? ebb_map_get(&chunks->free, found.second)
               : 0;
}

uint32_t ebb_chunks_largest(const ebb_chunks *chunks, uint32_t pool) {
    ebb_pair found;
    return ebb_tree_floor(&chunks->pools.at[pool].free, (ebb_pair){UINT64_MAX, 0}, &found)
               ? ebb_map_get(&chunks->free, found.second)
               : 0;
}

void ebb_chunks_take(ebb_chunks *chunks, uint32_t chunk) {
    ebb_pool_chunk *taken = &chunks->all.at[chunk];
    ebb_chunk_pool *pool = &chunks->pools.at[taken->pool];
    if (taken->state == EBB_CHUNK_UNMAPPED) {
        ebb_tree_remove(&pool->unmapped, (ebb_pair){taken->address, chunk});
    } else if (taken->state == EBB_CHUNK_FREE) {
        ebb_tree_remove(&pool->free, (ebb_pair){taken->size_bytes, taken->address});
        ebb_map_take(&chunks->free, taken->address);
    }
    if (taken->loose) {
        uint32_t last = chunks->loose.at[--chunks->loose.count];
        chunks->loose.at[taken->loose - 1] = last;
        chunks->all.at[last].loose = taken->loose;
        taken->loose = 0;
    }
    taken->state = EBB_CHUNK_BUSY;
}

uint32_t ebb_chunks_split(ebb_chunks *chunks, uint32_t chunk, uint64_t size_bytes) {
    ebb_pool_chunk upper = chunks->all.at[chunk];
    upper.address += size_bytes;
    upper.size_bytes -= size_bytes;
    upper.prev = chunk;
    uint32_t rest = add(chunks, upper);
    ebb_pool_chunk *all = chunks->all.at;
    all[chunk].size_bytes = size_bytes;
    all[chunk].next = all[upper.next].prev = rest;
    return rest;
}

static void absorb(ebb_chunks *chunks, uint32_t chunk, uint32_t neighbour) {
    ebb_pool_chunk *all = chunks->all.at, gone = all[neighbour];
    ebb_chunks_take(chunks, neighbour);
    all[gone.prev].next = gone.next;
    all[gone.next].prev = gone.prev;
    all[chunk].address = EBB_MIN(all[chunk].address, gone.address);
    all[chunk].size_bytes += gone.size_bytes;
    drop(chunks, neighbour);
}

static bool is_loose(const ebb_pool_chunk *chunk, uint64_t page_bytes) {
    return page_bytes
               ? chunk->size_bytes >= page_bytes &&
                     chunk->size_bytes - page_bytes >= ebb_chunk_head_bytes(chunk, page_bytes)
               : ebb_is_segment(chunk);
}

void ebb_chunks_release(ebb_chunks *chunks, uint32_t chunk, ebb_chunk_state state) {
    ebb_pool_chunk *all = chunks->all.at, *given = &all[chunk];
    ebb_chunk_pool *pool = &chunks->pools.at[given->pool];
    if (all[given->prev].state == state)
        absorb(chunks, chunk, given->prev);
    if (all[given->next].state == state)
        absorb(chunks, chunk, given->next);
    given->state = (uint8_t)state;
    if (state == EBB_CHUNK_UNMAPPED) {
        ebb_tree_insert(&pool->unmapped, (ebb_pair){given->address, chunk});
        return;
    }
    given->freed_at = chunks->clock;
    ebb_tree_insert(&pool->free, (ebb_pair){given->size_bytes, given->address});
    ebb_map_put(&chunks->free, given->address, chunk);
    if (is_loose(given, pool->page_bytes)) {
        EBB_PUSH(chunks->loose, chunk);
        given->loose = (uint32_t)chunks->loose.count;
    }
}

void ebb_chunks_free(ebb_chunks *chunks) {
    EBB_EACH (pool, chunks->pools) {
        ebb_tree_free(&pool->free);
        ebb_tree_free(&pool->unmapped);
    }
    free(chunks->all.at);
    free(chunks->pools.at);
    free(chunks->loose.at);
    ebb_map_free(&chunks->free);
    ebb_tree_free(&chunks->segments);
    ebb_tree_free(&chunks->shifted);
}
