/* A model of PyTorch's CUDA caching allocator for one device. docs/strategies.md has the rules. */
#ifndef EBB_TOOL_ALLOCATORS_TORCH_CACHING_H
#define EBB_TOOL_ALLOCATORS_TORCH_CACHING_H

#include "tool/allocators/chunk_pool.h"
#include "tool/allocators/torch_config.h"

/* Each has a small and a large pool of its own. */
typedef struct {
    uint32_t stream;
    uint16_t private_pool; /* of a CUDA graph or a MemPool; 0 for none */
} ebb_cache_owner;

/* Set the first four fields; zero the rest. */
typedef struct {
    ebb_torch_config config;
    uint64_t capacity_bytes; /* the most that the driver gives; 0 for no limit */
    uint64_t allowed_bytes;  /* the memory fraction's limit; 0 if there is none */
    uint64_t device_bytes;   /* which sets the length of an expandable segment */
    uint64_t allocated_bytes, reserved_bytes, peak_reserved_bytes;
    size_t flushes; /* requests for which it had to release memory and try again */
    bool retrying;  /* the next request has missed already, and does not search the cache again */
    ebb_chunks chunks;
    ebb_map owners; /* owner to its small pool (even); the large one is next */
} ebb_cache;

/* Returns a chunk for a request of more than 0 bytes, or 0 when out of memory. `segment_address` is
 * the address for a new segment if one is needed, or 0 if unknown. */
uint32_t ebb_cache_alloc(ebb_cache *cache, ebb_cache_owner owner, uint64_t request_bytes,
                         uint64_t segment_address);
void ebb_cache_dealloc(ebb_cache *cache, uint32_t chunk);

/* As empty_cache(). Private pools are skipped, except the given one, which is no longer in use. */
void ebb_cache_empty(ebb_cache *cache, uint16_t private_pool);

/* Releases the segment at an address. False if it is not there, or not wholly free. */
bool ebb_cache_release(ebb_cache *cache, uint64_t address);

uint32_t ebb_cache_pool(ebb_cache *cache, ebb_cache_owner owner, bool large);
void ebb_cache_free(ebb_cache *cache);

/* The length of an expandable segment. */
static inline uint64_t ebb_cache_span_bytes(const ebb_cache *cache, uint32_t pool,
                                            uint64_t min_bytes) {
    return ebb_round_up(EBB_MAX(cache->device_bytes + cache->device_bytes / 8, min_bytes),
                        cache->chunks.pools.at[pool].page_bytes);
}

/* Counts more bytes as reserved, if the driver has them. */
static inline bool ebb_cache_reserve(ebb_cache *cache, uint64_t size_bytes) {
    if (cache->capacity_bytes && cache->reserved_bytes + size_bytes > cache->capacity_bytes)
        return false;
    cache->reserved_bytes += size_bytes;
    cache->peak_reserved_bytes = EBB_MAX(cache->peak_reserved_bytes, cache->reserved_bytes);
    return true;
}

#endif
