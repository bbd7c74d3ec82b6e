#include "tool/allocators/torch_caching.h"

#include "tool/allocators/torch_expandable.h"

uint32_t ebb_cache_pool(ebb_cache *cache, ebb_cache_owner owner, bool large) {
    uint64_t key = (uint64_t)owner.private_pool << 32 | owner.stream;
    uint32_t small = ebb_map_get(&cache->owners, key);
    if (small == EBB_NONE) {
        uint64_t pages_bytes[] = {EBB_TORCH_SMALL_SEGMENT_BYTES, cache->config.large_segment_bytes};
        ebb_map_put(&cache->owners, key, small = (uint32_t)cache->chunks.pools.count);
        for (size_t i = 0; i < 2; i++)
            EBB_PUSH(cache->chunks.pools, {cache->config.expandable ? pages_bytes[i] : 0,
                                           .private_pool = owner.private_pool});
    }
    return small + large;
}

static bool is_shared_and_large(const ebb_chunks *chunks, uint32_t pool) {
    return pool % 2 && !chunks->pools.at[pool].private_pool;
}

static uint64_t release(ebb_cache *cache, uint32_t chunk) {
    uint64_t size_bytes = cache->chunks.all.at[chunk].size_bytes;
    cache->reserved_bytes -= size_bytes;
    ebb_chunks_take(&cache->chunks, chunk);
    ebb_chunks_remove_segment(&cache->chunks, chunk);
    return size_bytes;
}

bool ebb_cache_release(ebb_cache *cache, uint64_t address) {
    uint32_t chunk = ebb_chunks_at(&cache->chunks, address);
    return chunk && !cache->config.expandable && cache->chunks.all.at[chunk].releasable &&
           release(cache, chunk);
}

void ebb_cache_empty(ebb_cache *cache, uint16_t private_pool) {
    const ebb_chunks *chunks = &cache->chunks;
    for (size_t i = chunks->releasable.count; i-- > 0;) {
        uint32_t chunk = chunks->releasable.at[i];
        uint16_t owner = chunks->pools.at[chunks->all.at[chunk].pool].private_pool;
        if (owner && owner != private_pool)
            continue;
        if (cache->config.expandable)
            ebb_expandable_unmap(cache, chunk);
        else
            release(cache, chunk);
    }
}

/* A chunk's age is the number of searches of the large pools since it became free. */
static void collect_garbage(ebb_cache *cache) {
    ebb_chunks *chunks = &cache->chunks;
    uint64_t goal_bytes = (uint64_t)(cache->config.collect_above * (double)cache->allowed_bytes);
    while (cache->reserved_bytes > goal_bytes) {
        uint64_t ages = 0, count = 0;
        EBB_EACH (releasable, chunks->releasable)
            if (is_shared_and_large(chunks, chunks->all.at[*releasable].pool)) {
                ages += chunks->clock - chunks->all.at[*releasable].freed_at;
                count++;
            }
        if (!count)
            return;
        for (size_t i = chunks->releasable.count; i-- > 0;) {
            const ebb_pool_chunk *chunk = &chunks->all.at[chunks->releasable.at[i]];
            if (is_shared_and_large(chunks, chunk->pool) &&
                (chunks->clock - chunk->freed_at) * count >= ages)
                release(cache, chunks->releasable.at[i]);
        }
    }
}

/* Releases one oversize segment that is large enough, or else several, from the largest down. */
static bool release_oversize(ebb_cache *cache, uint32_t pool, uint64_t size_bytes) {
    const ebb_chunks *chunks = &cache->chunks;
    uint64_t min_bytes = cache->config.max_split_bytes, released_bytes = 0;
    if (min_bytes == UINT64_MAX || cache->config.expandable)
        return false;
    size_bytes = EBB_MAX(size_bytes, min_bytes);
    uint32_t chunk = ebb_chunks_fit(chunks, pool, (ebb_pair){size_bytes, 0});
    for (; released_bytes < size_bytes; chunk = 0) {
        chunk = chunk ? chunk : ebb_chunks_largest(chunks, pool);
        if (!chunk || chunks->all.at[chunk].size_bytes < min_bytes ||
            !chunks->all.at[chunk].releasable)
            return false;
        released_bytes += release(cache, chunk);
    }
    return true;
}

static uint32_t grow(ebb_cache *cache, uint32_t pool, uint64_t size_bytes, uint64_t address) {
    uint64_t segment_bytes = ebb_torch_segment_bytes(&cache->config, size_bytes);
    if (cache->allowed_bytes && cache->reserved_bytes + segment_bytes > cache->allowed_bytes)
        return 0;
    if (cache->config.expandable)
        return ebb_expandable_grow(cache, pool, size_bytes, address);
    return ebb_cache_reserve(cache, segment_bytes)
               ? ebb_chunks_add_segment(&cache->chunks, pool, address, segment_bytes)
               : 0;
}

static uint32_t serve_cache_miss(ebb_cache *cache, uint32_t pool, uint64_t size_bytes,
                                 uint64_t address) {
    if (cache->allowed_bytes && cache->config.collect_above > 0 && !cache->config.expandable)
        collect_garbage(cache);
    uint32_t chunk = grow(cache, pool, size_bytes, address);
    cache->flushes += !chunk;
    if (!chunk && release_oversize(cache, pool, size_bytes))
        chunk = grow(cache, pool, size_bytes, address);
    if (chunk || cache->chunks.pools.at[pool].private_pool) /* a capture cannot wait for the GPU */
        return chunk;
    ebb_cache_empty(cache, 0);
    return grow(cache, pool, size_bytes, address);
}

uint32_t ebb_cache_alloc(ebb_cache *cache, ebb_cache_owner owner, uint64_t request_bytes,
                         uint64_t segment_address) {
    ebb_chunks *chunks = &cache->chunks;
    uint64_t size_bytes = ebb_torch_block_bytes(&cache->config, request_bytes);
    uint32_t pool = ebb_cache_pool(cache, owner, size_bytes > EBB_TORCH_SMALL_BYTES);
    chunks->clock += is_shared_and_large(chunks, pool);
    uint32_t chunk = cache->retrying ? 0 : ebb_chunks_fit(chunks, pool, (ebb_pair){size_bytes, 0});
    cache->retrying = false;
    if (chunk && cache->config.expandable)
        chunk = ebb_expandable_prefer(chunks, chunk);
    if (!chunk ||
        !ebb_torch_may_reuse(&cache->config, size_bytes, chunks->all.at[chunk].size_bytes))
        chunk = serve_cache_miss(cache, pool, size_bytes, segment_address);
    if (!chunk)
        return 0;
    ebb_chunks_take(chunks, chunk);
    if (chunks->all.at[chunk].size_bytes - size_bytes >
        ebb_torch_max_unsplit_bytes(&cache->config, size_bytes))
        ebb_chunks_release(chunks, ebb_chunks_split(chunks, chunk, size_bytes), EBB_CHUNK_FREE);
    cache->allocated_bytes += chunks->all.at[chunk].size_bytes;
    return chunk;
}

void ebb_cache_dealloc(ebb_cache *cache, uint32_t chunk) {
    cache->allocated_bytes -= cache->chunks.all.at[chunk].size_bytes;
    ebb_chunks_release(&cache->chunks, chunk, EBB_CHUNK_FREE);
}

void ebb_cache_free(ebb_cache *cache) {
    ebb_chunks_free(&cache->chunks);
    ebb_map_free(&cache->owners);
}
