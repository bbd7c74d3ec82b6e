/* What the best-fit allocators share: segments cut into chunks, each in a pool. Chunks are known by
 * number, and 0 is none. Every call is O(log n). All zeros is empty. */
#ifndef EBB_TOOL_ALLOCATORS_CHUNK_POOL_H
#define EBB_TOOL_ALLOCATORS_CHUNK_POOL_H

#include "base/btree.h"
#include "base/hash_map.h"

typedef enum { EBB_CHUNK_BUSY, EBB_CHUNK_FREE, EBB_CHUNK_UNMAPPED } ebb_chunk_state;

typedef struct {
    uint64_t address, size_bytes; /* ties go by this address, which may be invented */
    uint64_t base;                /* its segment's address */
    uint64_t shift;               /* from there to the address that the driver gave */
    uint32_t prev, next;          /* in its segment */
    uint32_t pool;
    uint32_t freed_at; /* by the clock */
    uint32_t loose;    /* one more than its place among those, or 0 */
    uint8_t state;
} ebb_pool_chunk;

typedef struct {
    uint64_t page_bytes;   /* 0 if its segments are released only whole */
    ebb_tree free;         /* (size, address) */
    ebb_tree unmapped;     /* (address, chunk) */
    uint16_t private_pool; /* for the user */
} ebb_chunk_pool;

typedef struct {
    EBB_VEC(ebb_pool_chunk) all;
    EBB_VEC(ebb_chunk_pool) pools; /* the user adds them */
    EBB_VEC(uint32_t) loose; /* the free chunks that are a whole segment or hold a whole page */
    ebb_map free;            /* by address */
    ebb_tree segments;       /* (address, size) */
    ebb_tree shifted;        /* (the driver's address, ours) of segments, where they differ */
    uint64_t invented_bytes; /* of addresses */
    bool rising;             /* the order of invented addresses */
    bool by_age;             /* all are invented, and rise, so ties go to the oldest segment */
    uint32_t clock;          /* the user advances it */
    uint32_t spare;
} ebb_chunks;

/* A new segment, as one busy chunk. An address is invented if the given one is 0 or is taken.
 * Gives 0 if there are none left. */
uint32_t ebb_chunks_add_segment(ebb_chunks *chunks, uint32_t pool, uint64_t address,
                                uint64_t size_bytes);
void ebb_chunks_remove_segment(ebb_chunks *chunks,
                               uint32_t chunk); /* a busy chunk that is a segment */

/* The free chunk that begins a segment at the driver's address, or 0. */
uint32_t ebb_chunks_at(const ebb_chunks *chunks, uint64_t address);

/* The first free chunk that is not below (size, address), and the largest. */
uint32_t ebb_chunks_fit(const ebb_chunks *chunks, uint32_t pool, ebb_pair bound);
uint32_t ebb_chunks_largest(const ebb_chunks *chunks, uint32_t pool);

/* Makes a chunk busy. */
void ebb_chunks_take(ebb_chunks *chunks, uint32_t chunk);

/* Cuts a busy chunk to a smaller size, and gives the rest, which is busy too. */
uint32_t ebb_chunks_split(ebb_chunks *chunks, uint32_t chunk, uint64_t size_bytes);

/* Puts a busy chunk in another state, and merges the neighbours in that state into it. */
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
