/* "Best fit with coalescing", the allocator of TensorFlow and XLA. All streams share one pool.
 * Without a limit it grows by regions that double, as with allow_growth. Given one, it takes all of
 * it as a single region, which is their default. O(n log n). */
#include "tool/allocators/chunk_pool.h"
#include "tool/allocators/registry.h"

enum { UNIT_BYTES = 256, FIRST_REGION_BYTES = 2 << 20, MAX_SLACK_BYTES = 128 << 20 };

typedef struct {
    ebb_chunks chunks;
    uint64_t reserved_bytes, region_bytes; /* region_bytes is the next region's size */
    bool grows;
} allocator;

static uint32_t extend(allocator *a, uint64_t size_bytes) {
    bool was_enough = a->region_bytes >= size_bytes;
    while (a->region_bytes < size_bytes)
        a->region_bytes *= 2;
    uint32_t chunk = ebb_chunks_add_segment(&a->chunks, 0, 0, a->region_bytes);
    a->reserved_bytes += a->region_bytes;
    a->region_bytes *= was_enough ? 2 : 1;
    return chunk;
}

static uint32_t allocate(allocator *a, uint64_t size_bytes) {
    ebb_chunks *chunks = &a->chunks;
    uint32_t chunk = ebb_chunks_fit(chunks, 0, (ebb_pair){size_bytes, 0});
    if (!chunk && (!a->grows || !(chunk = extend(a, size_bytes))))
        return 0;
    ebb_chunks_take(chunks, chunk);
    if (chunks->all.at[chunk].size_bytes - size_bytes >= EBB_MIN(size_bytes, MAX_SLACK_BYTES))
        ebb_chunks_release(chunks, ebb_chunks_split(chunks, chunk, size_bytes), EBB_CHUNK_FREE);
    return chunk;
}

static uint64_t footprint_bytes(const ebb_trace *trace, uint64_t capacity_bytes) {
    allocator a = {{.rising = true},
                   capacity_bytes / UNIT_BYTES * UNIT_BYTES,
                   FIRST_REGION_BYTES,
                   !capacity_bytes};
    EBB_PUSH(a.chunks.pools, {0});
    uint32_t whole =
        a.reserved_bytes ? ebb_chunks_add_segment(&a.chunks, 0, 0, a.reserved_bytes) : 0;
    if (whole)
        ebb_chunks_release(&a.chunks, whole, EBB_CHUNK_FREE);
    uint32_t *chunks = EBB_NEW(uint32_t, trace->blocks.count);
    bool finished = true;
    EBB_EACH (event, trace->events) {
        if (event->kind > EBB_EVENT_FREE || !trace->blocks.at[event->subject].size_bytes)
            continue;
        uint64_t size_bytes = ebb_round_up(trace->blocks.at[event->subject].size_bytes, UNIT_BYTES);
        if (event->kind == EBB_EVENT_FREE)
            ebb_chunks_release(&a.chunks, chunks[event->subject], EBB_CHUNK_FREE);
        else if (!(finished = (chunks[event->subject] = allocate(&a, size_bytes)) != 0))
            break;
    }
    ebb_chunks_free(&a.chunks);
    free(chunks);
    return finished ? a.reserved_bytes : EBB_DOES_NOT_FINISH;
}

const ebb_allocator ebb_allocator_bfc = {"bfc", footprint_bytes, true};
