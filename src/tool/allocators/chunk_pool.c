#include "tool/allocators/chunk_pool.h"

/* Synthetic addresses lie between half and 1.5 times this, above any address in a trace. */
#define SYNTHETIC_BASE (UINT64_C(1) << 62)

static uint32_t new_chunk(ebb_chunks *chunks, ebb_pool_chunk chunk) {
    uint32_t index = chunks->spare;
    if (index) {
        chunks->spare = chunks->all.at[index].next;
    } else {
        if (!chunks->all.count)
            EBB_PUSH(chunks->all, {0}); /* index 0 acts as a busy neighbour */
        index = (uint32_t)chunks->all.count;
        EBB_PUSH(chunks->all, {0});
    }
    chunks->all.at[index] = chunk;
    return index;
}

static void delete_chunk(ebb_chunks *chunks, uint32_t index) {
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
        if (size_bytes > SYNTHETIC_BASE / 2 - chunks->synthetic_bytes)
            return 0;
        address = chunks->rising || chunks->by_age
                      ? SYNTHETIC_BASE + chunks->synthetic_bytes
                      : SYNTHETIC_BASE - chunks->synthetic_bytes - size_bytes;
        chunks->synthetic_bytes += size_bytes;
    }
    ebb_tree_insert(&chunks->segments, (ebb_pair){address, size_bytes});
    uint64_t shift = given ? given - address : 0;
    if (shift)
        ebb_tree_insert(&chunks->shifted, (ebb_pair){given, address});
    return new_chunk(chunks, (ebb_pool_chunk){address, size_bytes, address, shift, .pool = pool});
}

void ebb_chunks_remove_segment(ebb_chunks *chunks, uint32_t chunk) {
    const ebb_pool_chunk *removed = &chunks->all.at[chunk];
    ebb_tree_remove(&chunks->segments, (ebb_pair){removed->address, removed->size_bytes});
    if (removed->shift)
        ebb_tree_remove(&chunks->shifted,
                        (ebb_pair){removed->address + removed->shift, removed->address});
    delete_chunk(chunks, chunk);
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
    if (taken->releasable) {
        uint32_t last = chunks->releasable.at[--chunks->releasable.count];
        chunks->releasable.at[taken->releasable - 1] = last;
        chunks->all.at[last].releasable = taken->releasable;
        taken->releasable = 0;
    }
    taken->state = EBB_CHUNK_BUSY;
}

uint32_t ebb_chunks_split(ebb_chunks *chunks, uint32_t chunk, uint64_t size_bytes) {
    ebb_pool_chunk upper = chunks->all.at[chunk];
    upper.address += size_bytes;
    upper.size_bytes -= size_bytes;
    upper.prev = chunk;
    uint32_t rest = new_chunk(chunks, upper);
    ebb_pool_chunk *all = chunks->all.at;
    all[chunk].size_bytes = size_bytes;
    all[chunk].next = all[upper.next].prev = rest;
    return rest;
}

static void merge_neighbour(ebb_chunks *chunks, uint32_t chunk, uint32_t neighbour) {
    ebb_pool_chunk *all = chunks->all.at, removed = all[neighbour];
    ebb_chunks_take(chunks, neighbour);
    all[removed.prev].next = removed.next;
    all[removed.next].prev = removed.prev;
    all[chunk].address = EBB_MIN(all[chunk].address, removed.address);
    all[chunk].size_bytes += removed.size_bytes;
    delete_chunk(chunks, neighbour);
}

static bool is_releasable(const ebb_pool_chunk *chunk, uint64_t page_bytes) {
    return page_bytes
               ? chunk->size_bytes >= page_bytes &&
                     chunk->size_bytes - page_bytes >= ebb_chunk_head_bytes(chunk, page_bytes)
               : ebb_is_segment(chunk);
}

void ebb_chunks_release(ebb_chunks *chunks, uint32_t chunk, ebb_chunk_state state) {
    ebb_pool_chunk *all = chunks->all.at, *given = &all[chunk];
    ebb_chunk_pool *pool = &chunks->pools.at[given->pool];
    if (all[given->prev].state == state)
        merge_neighbour(chunks, chunk, given->prev);
    if (all[given->next].state == state)
        merge_neighbour(chunks, chunk, given->next);
    given->state = (uint8_t)state;
    if (state == EBB_CHUNK_UNMAPPED) {
        ebb_tree_insert(&pool->unmapped, (ebb_pair){given->address, chunk});
        return;
    }
    given->freed_at = chunks->clock;
    ebb_tree_insert(&pool->free, (ebb_pair){given->size_bytes, given->address});
    ebb_map_put(&chunks->free, given->address, chunk);
    if (is_releasable(given, pool->page_bytes)) {
        EBB_PUSH(chunks->releasable, chunk);
        given->releasable = (uint32_t)chunks->releasable.count;
    }
}

void ebb_chunks_free(ebb_chunks *chunks) {
    EBB_EACH (pool, chunks->pools) {
        ebb_tree_free(&pool->free);
        ebb_tree_free(&pool->unmapped);
    }
    free(chunks->all.at);
    free(chunks->pools.at);
    free(chunks->releasable.at);
    ebb_map_free(&chunks->free);
    ebb_tree_free(&chunks->segments);
    ebb_tree_free(&chunks->shifted);
}
