/* The initial segments and blocks are both sorted by address. A block that is out of order, or in
 * no segment, is left to be allocated like any other. */
#include "tool/allocators/torch_initial_state.h"

#include "tool/trace/segments.h"

typedef struct {
    ebb_cache *cache;
    const ebb_allocator_history *history;
    uint32_t *chunks;
    size_t block, block_count; /* the next, and how many have addresses */
} restorer;

/* Splits the initial blocks out of a busy chunk that covers [from, to), and frees the rest. */
static void restore_blocks(restorer *r, uint32_t rest, uint64_t from, uint64_t to) {
    ebb_chunks *chunks = &r->cache->chunks;
    r->cache->reserved_bytes += to - from;
    for (; r->block < r->block_count && r->history->locations.at[r->block].address < to;
         r->block++) {
        const ebb_block_location *location = &r->history->locations.at[r->block];
        if (location->address < from || !location->held_bytes ||
            location->held_bytes > to - location->address)
            continue;
        if (location->address > from) {
            uint32_t gap = rest;
            rest = ebb_chunks_split(chunks, gap, location->address - from);
            ebb_chunks_release(chunks, gap, EBB_CHUNK_FREE);
        }
        r->chunks[r->block] = rest;
        r->cache->allocated_bytes += location->held_bytes;
        from = location->address + location->held_bytes;
        rest = from < to ? ebb_chunks_split(chunks, rest, location->held_bytes) : 0;
    }
    if (rest)
        ebb_chunks_release(chunks, rest, EBB_CHUNK_FREE);
}

static bool is_addressed(const ebb_pool_change *change, ebb_pool_kind kind) {
    return change->kind == kind && change->address && change->size_bytes;
}

/* Their ages are unknown, so they are added in the order in which the driver assigns addresses. */
static void restore_segments(restorer *r) {
    const ebb_pool_change *changes = r->history->changes.at;
    size_t count = r->history->initial_changes;
    uint32_t *opened = EBB_NEW(uint32_t, count);
    for (size_t n = 0; n < count; n++) {
        size_t i = r->cache->chunks.rising ? n : count - 1 - n;
        if (is_addressed(&changes[i], EBB_POOL_RESERVE)) {
            bool large = changes[i].size_bytes > EBB_TORCH_SMALL_SEGMENT_BYTES;
            uint32_t pool = ebb_cache_pool(r->cache, ebb_owner_of(&changes[i]), large);
            opened[i] = ebb_chunks_add_segment(&r->cache->chunks, pool, changes[i].address,
                                               changes[i].size_bytes);
        }
    }
    for (size_t i = 0; i < count; i++)
        if (opened[i])
            restore_blocks(r, opened[i], changes[i].address, ebb_segment_end(&changes[i]));
    free(opened);
}

/* Consecutive mapped pages of an expandable segment. */
typedef struct {
    uint64_t from, to;
    uint32_t pool;
} page_run;

typedef EBB_VEC(page_run) page_runs;

static uint32_t pool_of(restorer *r, const ebb_pool_change *change, const ebb_block *block) {
    uint64_t size_bytes = ebb_torch_block_bytes(&r->cache->config, block->size_bytes);
    return ebb_cache_pool(r->cache, ebb_owner_of(change), size_bytes > EBB_TORCH_SMALL_BYTES);
}

/* A run's first block shows whether its pool is small or large; for an empty run, its length
 * does. */
static page_runs find_page_runs(restorer *r, const ebb_trace *trace) {
    const ebb_pool_change *changes = r->history->changes.at;
    size_t count = r->history->initial_changes, block = 0;
    page_runs found = {0};
    for (size_t i = 0; i < count;) {
        const ebb_pool_change *first = &changes[i++];
        if (!is_addressed(first, EBB_POOL_MAP))
            continue;
        uint64_t from = first->address, to = ebb_segment_end(first);
        while (i < count && changes[i].address == to && changes[i].stream == first->stream)
            to = ebb_segment_end(&changes[i++]);
        while (block < r->block_count && r->history->locations.at[block].address < from)
            block++;
        bool large = (to - from) % r->cache->config.large_segment_bytes == 0;
        uint32_t pool = block < r->block_count && r->history->locations.at[block].address < to
                            ? pool_of(r, first, &trace->blocks.at[block])
                            : ebb_cache_pool(r->cache, ebb_owner_of(first), large);
        if ((to - from) % r->cache->chunks.pools.at[pool].page_bytes == 0)
            EBB_PUSH(found, {from, to, pool});
    }
    return found;
}

/* The pool for which pages were mapped, or EBB_NONE. */
static uint32_t requesting_pool(restorer *r, const ebb_trace *trace,
                                const ebb_pool_change *change) {
    if (change->kind != EBB_POOL_MAP || change->event >= trace->events.count)
        return EBB_NONE;
    const ebb_event *event = &trace->events.at[change->event];
    return event->kind == EBB_EVENT_ALLOC ? pool_of(r, change, &trace->blocks.at[event->subject])
                                          : EBB_NONE;
}

/* A segment may begin with unmapped pages. Returns, by pool, the lowest address that is mapped
 * later, or 0. A pool is ignored once it has no page left, since it then starts a new segment. */
static uint64_t *find_bases(restorer *r, const ebb_trace *trace, const page_runs *all) {
    size_t pool_count = r->cache->chunks.pools.count;
    uint64_t *bases = EBB_NEW(uint64_t, pool_count), *left_bytes = EBB_NEW(uint64_t, pool_count);
    ebb_segments mapped = {0}; /* the `stream` field holds the pool */
    EBB_EACH (pages, *all) {
        ebb_segments_apply(
            &mapped,
            &(ebb_pool_change){pages->from, pages->to - pages->from, .stream = pages->pool}, false);
        left_bytes[pages->pool] += pages->to - pages->from;
    }
    for (size_t i = r->history->initial_changes; all->count && i < r->history->changes.count; i++) {
        ebb_pool_change change = r->history->changes.at[i];
        const ebb_pool_change *segment = ebb_segment_from(&mapped, change.address);
        uint32_t pool = requesting_pool(r, trace, &change);
        if (change.kind == EBB_POOL_UNMAP && segment && segment->address <= change.address) {
            left_bytes[segment->stream] -= EBB_MIN(left_bytes[segment->stream], change.size_bytes);
        } else if (pool < pool_count && left_bytes[pool]) {
            left_bytes[change.stream = pool] += change.size_bytes;
            bases[pool] = bases[pool] ? EBB_MIN(bases[pool], change.address) : change.address;
        } else {
            continue;
        }
        ebb_segments_apply(&mapped, &change, false);
    }
    ebb_segments_free(&mapped);
    free(left_bytes);
    return bases;
}

/* Whether a run could lie in a segment that has a page at `from` and ends at `to`. */
static bool fits_in_segment(const ebb_chunks *chunks, const page_run *pages, uint64_t from,
                            uint64_t to) {
    return from && from <= pages->from && pages->to <= to &&
           (pages->from - from) % chunks->pools.at[pages->pool].page_bytes == 0;
}

/* Maps a run in its pool's last hole, or in a new segment. Returns the hole left above it. */
static uint32_t map_page_run(restorer *r, const page_run *pages, uint32_t hole, uint64_t base) {
    ebb_chunks *chunks = &r->cache->chunks;
    ebb_pool_chunk old = hole ? chunks->all.at[hole] : (ebb_pool_chunk){0};
    uint64_t from = old.address + old.shift, to = from + old.size_bytes;
    if (fits_in_segment(chunks, pages, from, to)) {
        ebb_chunks_take(chunks, hole);
    } else {
        uint64_t span_bytes = ebb_cache_span_bytes(r->cache, pages->pool, pages->to - pages->from);
        from =
            !hole && fits_in_segment(chunks, pages, base, base + span_bytes) ? base : pages->from;
        to = from + span_bytes;
        if (!(hole = ebb_chunks_add_segment(chunks, pages->pool, from, span_bytes)))
            return 0;
    }
    uint32_t mapped =
        from < pages->from ? ebb_chunks_split(chunks, hole, pages->from - from) : hole;
    uint32_t rest = pages->to < to ? ebb_chunks_split(chunks, mapped, pages->to - pages->from) : 0;
    if (mapped != hole)
        ebb_chunks_release(chunks, hole, EBB_CHUNK_UNMAPPED);
    if (rest)
        ebb_chunks_release(chunks, rest, EBB_CHUNK_UNMAPPED);
    restore_blocks(r, mapped, pages->from, pages->to);
    return rest;
}

static void restore_pages(restorer *r, const ebb_trace *trace) {
    page_runs all = find_page_runs(r, trace);
    uint32_t *holes = EBB_NEW(uint32_t, r->cache->chunks.pools.count);
    uint64_t *bases = find_bases(r, trace, &all);
    EBB_EACH (pages, all)
        holes[pages->pool] = map_page_run(r, pages, holes[pages->pool], bases[pages->pool]);
    free(all.at);
    free(holes);
    free(bases);
}

bool ebb_cache_restore_initial_state(ebb_cache *cache, const ebb_trace *trace, uint32_t *chunks) {
    const ebb_allocator_history *history = &trace->history;
    restorer r = {cache, history, chunks, 0,
                  history->locations.count ? history->initial_blocks : 0};
    if (cache->config.expandable)
        restore_pages(&r, trace);
    else
        restore_segments(&r);
    if (ebb_cache_reserve(cache, 0))
        return true;
    cache->flushes++;
    ebb_cache_empty(cache, 0);
    return ebb_cache_reserve(cache, 0);
}
