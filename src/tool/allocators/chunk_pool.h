/* The free lists shared by the best-fit allocator models: segments split into chunks, each in a
 * pool. Chunks are referred to by index, and 0 is none. Every call is O(log n). All zeros is
 * empty. */
#ifndef EBB_TOOL_ALLOCATORS_CHUNK_POOL_H
#define EBB_TOOL_ALLOCATORS_CHUNK_POOL_H

#include "base/btree.h"
#include "base/hash_map.h"

typedef enum { EBB_CHUNK_BUSY, EBB_CHUNK_FREE, EBB_CHUNK_UNMAPPED } ebb_chunk_state;

typedef struct {
    uint64_t address, size_bytes; /* the address breaks ties, and may be synthetic */
    uint64_t base;                /* its segment's address */
    uint64_t shift;               /* added to `address`, gives the recorded address */
    uint32_t prev, next;          /* in its segment */
    uint32_t pool;
    uint32_t freed_at;   /* the value of `clock` then */
    uint32_t releasable; /* its index in `releasable` plus 1, or 0 */
    uint8_t state;
} ebb_pool_chunk;

typedef struct {
    uint64_t page_bytes;   /* 0 if its segments are released only whole */
    ebb_tree free;         /* (size, address) */
    ebb_tree unmapped;     /* (address, chunk) */
    uint16_t private_pool; /* set and read by the caller */
} ebb_chunk_pool;

typedef struct {
    EBB_VEC(ebb_pool_chunk) all;
    EBB_VEC(ebb_chunk_pool) pools; /* added by the caller */
    EBB_VEC(uint32_t) releasable;  /* free chunks that are a segment or span a page */
    ebb_map free;                  /* by address */
    ebb_tree segments;             /* (address, size) */
    ebb_tree shifted;              /* (recorded, synthetic) segment addresses that differ */
    uint64_t synthetic_bytes;      /* synthetic address space used so far */
    bool rising;                   /* synthetic addresses rise; else they fall */
    bool by_age;                   /* all are synthetic and rise, so the oldest segment wins ties */
    uint32_t clock;                /* advanced by the caller */
    uint32_t spare;
} ebb_chunks;

/* Adds a segment as one busy chunk. It gets a synthetic address if the given one is 0 or is taken.
 * Returns 0 if synthetic addresses run out. */
uint32_t ebb_chunks_add_segment(ebb_chunks *chunks, uint32_t pool, uint64_t address,
                                uint64_t size_bytes);
void ebb_chunks_remove_segment(ebb_chunks *chunks, uint32_t chunk); /* must be busy */

/* The free chunk that starts the segment with this recorded address, or 0. */
uint32_t ebb_chunks_at(const ebb_chunks *chunks, uint64_t address);

/* The first free chunk that is not below (size, address), and the largest. */
uint32_t ebb_chunks_fit(const ebb_chunks *chunks, uint32_t pool, ebb_pair bound);
uint32_t ebb_chunks_largest(const ebb_chunks *chunks, uint32_t pool);

/* Makes a chunk busy. */
void ebb_chunks_take(ebb_chunks *chunks, uint32_t chunk);

/* Shrinks a busy chunk and returns the remainder, which is busy too. */
uint32_t ebb_chunks_split(ebb_chunks *chunks, uint32_t chunk, uint64_t size_bytes);

/* Makes a busy chunk free or unmapped, and merges it with neighbours in that state. */
void ebb_chunks_release(ebb_chunks *chunks, uint32_t chunk, ebb_chunk_state state);

void ebb_chunks_free(ebb_chunks *chunks);

static inline bool ebb_is_segment(const ebb_pool_chunk *chunk) {
    return !chunk->prev && !chunk->next;
}

/* The bytes before a chunk's first whole page. */
static inline uint64_t ebb_chunk_head_bytes(const ebb_pool_chunk *chunk, uint64_t page_bytes) {
    return (page_bytes - (chunk->address - chunk->base) % page_bytes) % page_bytes;
}

#endif
