/* Inherited segments and blocks are both in order of address. A block that is not, or that lies in
 * no segment, is left to be allocated like any other. */
#include "tool/allocators/torch_initial_state.h"

#include "tool/trace/segments.h"

typedef struct {
    ebb_cache *cache;
    const ebb_allocator_history *history;
    uint32_t *chunks;
    size_t block, block_count; /* the next, and how many have addresses */
} heir;

/* Cuts the blocks out of a busy chunk that stands for [from, to), and frees the rest. */
static void furnish(heir *h, uint32_t rest, uint64_t from, uint64_t to) {
    ebb_chunks *chunks = &h->cache->chunks;
    h->cache->reserved_bytes += to - from;
    for (; h->block < h->block_count && h->history->locations.at[h->block].address < to;
         h->block++) {
        const ebb_block_location *spot = &h->history->locations.at[h->block];
        if (spot->address < from || !spot->held_bytes || spot->held_bytes > to - spot->address)
            continue;
        if (spot->address > from) {
            uint32_t gap = rest;
            rest = ebb_chunks_split(chunks, gap, spot->address - from);
            ebb_chunks_release(chunks, gap, EBB_CHUNK_FREE);
        }
        h->chunks[h->block] = rest;
        h->cache->allocated_bytes += spot->held_bytes;
        from = spot->address + spot->held_bytes;
        rest = from < to ? ebb_chunks_split(chunks, rest, spot->held_bytes) : 0;
    }
    if (rest)
        ebb_chunks_release(chunks, rest, EBB_CHUNK_FREE);
}

static bool is_inherited(const ebb_pool_change *change, ebb_pool_kind kind) {
    return change->kind == kind && change->address && change->size_bytes;
}

/* Their ages are unknown, so they are opened in the order in which the driver gives addresses. */
static void inherit_segments(heir *h) {
    const ebb_pool_change *changes = h->history->changes.at;
    size_t count = h->history->initial_changes;
    uint32_t *opened = EBB_NEW(uint32_t, count);
    for (size_t n = 0; n < count; n++) {
        size_t i = h->cache->chunks.rising ? n : count - 1 - n;
        if (is_inherited(&changes[i], EBB_POOL_RESERVE)) {
            bool large = changes[i].size_bytes > EBB_TORCH_SMALL_SEGMENT_BYTES;
            uint32_t pool = ebb_cache_pool(h->cache, ebb_owner_of(&changes[i]), large);
            opened[i] = ebb_chunks_add_segment(&h->cache->chunks, pool, changes[i].address,
                                               changes[i].size_bytes);
        }
    }
    for (size_t i = 0; i < count; i++)
        if (opened[i])
            furnish(h, opened[i], changes[i].address, ebb_segment_end(&changes[i]));
    free(opened);
}

/* Pages that were mapped side by side. */
typedef struct {
    uint64_t from, to;
    uint32_t pool;
} stretch;

typedef EBB_VEC(stretch) stretches;

static uint32_t pool_of(heir *h, const ebb_pool_change *change, const ebb_block *block) {
    uint64_t size_bytes = ebb_torch_block_bytes(&h->cache->config, block->size_bytes);
    return ebb_cache_pool(h->cache, ebb_owner_of(change), size_bytes > EBB_TORCH_SMALL_BYTES);
}

/* A block in one tells whether its pool is small or large; without any, its length does. */
static stretches find_stretches(heir *h, const ebb_trace *trace) {
    const ebb_pool_change *changes = h->history->changes.at;
    size_t count = h->history->initial_changes, block = 0;
    stretches found = {0};
    for (size_t i = 0; i < count;) {
        const ebb_pool_change *first = &changes[i++];
        if (!is_inherited(first, EBB_POOL_MAP))
            continue;
        uint64_t from = first->address, to = ebb_segment_end(first);
        while (i < count && changes[i].address == to && changes[i].stream == first->stream)
            to = ebb_segment_end(&changes[i++]);
        while (block < h->block_count && h->history->locations.at[block].address < from)
            block++;
        bool large = (to - from) % h->cache->config.large_segment_bytes == 0;
        uint32_t pool = block < h->block_count && h->history->locations.at[block].address < to
                            ? pool_of(h, first, &trace->blocks.at[block])
                            : ebb_cache_pool(h->cache, ebb_owner_of(first), large);
        if ((to - from) % h->cache->chunks.pools.at[pool].page_bytes == 0)
            EBB_PUSH(found, {from, to, pool});
    }
    return found;
}

/* The pool for which pages were mapped, or EBB_NONE. */
static uint32_t asker_of(heir *h, const ebb_trace *trace, const ebb_pool_change *change) {
    if (change->kind != EBB_POOL_MAP || change->event >= trace->events.count)
        return EBB_NONE;
    const ebb_event *event = &trace->events.at[change->event];
    return event->kind == EBB_EVENT_ALLOC ? pool_of(h, change, &trace->blocks.at[event->subject])
                                          : EBB_NONE;
}

/* A segment may begin with a hole. This gives, by pool, the lowest address that is mapped later,
 * or 0. It stops at a pool that has no page left, whose next segment is another. */
static uint64_t *find_bases(heir *h, const ebb_trace *trace, const stretches *all) {
    size_t pool_count = h->cache->chunks.pools.count;
    uint64_t *bases = EBB_NEW(uint64_t, pool_count), *left_bytes = EBB_NEW(uint64_t, pool_count);
    ebb_segments mapped = {0}; /* with the pool for a stream */
    EBB_EACH (pages, *all) {
        ebb_segments_apply(
            &mapped,
            &(ebb_pool_change){pages->from, pages->to - pages->from, .stream = pages->pool}, false);
        left_bytes[pages->pool] += pages->to - pages->from;
    }
    for (size_t i = h->history->initial_changes; all->count && i < h->history->changes.count; i++) {
        ebb_pool_change change = h->history->changes.at[i];
        const ebb_pool_change *home = ebb_segment_from(&mapped, change.address);
        uint32_t pool = asker_of(h, trace, &change);
        if (change.kind == EBB_POOL_UNMAP && home && home->address <= change.address) {
            left_bytes[home->stream] -= EBB_MIN(left_bytes[home->stream], change.size_bytes);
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

/* Whether a stretch could lie in a segment that has a page at this address, and ends at that. */
static bool can_follow(const ebb_chunks *chunks, const stretch *pages, uint64_t from, uint64_t to) {
    return from && from <= pages->from && pages->to <= to &&
           (pages->from - from) % chunks->pools.at[pages->pool].page_bytes == 0;
}

/* Takes a stretch out of its pool's last hole, or out of a new segment. Gives what is left above.
 */
static uint32_t map_stretch(heir *h, const stretch *pages, uint32_t hole, uint64_t base) {
    ebb_chunks *chunks = &h->cache->chunks;
    ebb_pool_chunk was = hole ? chunks->all.at[hole] : (ebb_pool_chunk){0};
    uint64_t from = was.address + was.shift, to = from + was.size_bytes;
    if (can_follow(chunks, pages, from, to)) {
        ebb_chunks_take(chunks, hole);
    } else {
        uint64_t span_bytes = ebb_cache_span_bytes(h->cache, pages->pool, pages->to - pages->from);
        from = !hole && can_follow(chunks, pages, base, base + span_bytes) ? base : pages->from;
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
    furnish(h, mapped, pages->from, pages->to);
    return rest;
}

static void inherit_pages(heir *h, const ebb_trace *trace) {
    stretches all = find_stretches(h, trace);
    uint32_t *holes = EBB_NEW(uint32_t, h->cache->chunks.pools.count);
    uint64_t *bases = find_bases(h, trace, &all);
    EBB_EACH (pages, all)
        holes[pages->pool] = map_stretch(h, pages, holes[pages->pool], bases[pages->pool]);
    free(all.at);
    free(holes);
    free(bases);
}

bool ebb_cache_restore_initial_state(ebb_cache *cache, const ebb_trace *trace, uint32_t *chunks) {
    const ebb_allocator_history *history = &trace->history;
    heir h = {cache, history, chunks, 0, history->locations.count ? history->initial_blocks : 0};
    if (cache->config.expandable)
        inherit_pages(&h, trace);
    else
        inherit_segments(&h);
    if (ebb_cache_reserve(cache, 0))
        return true;
    cache->flushes++;
    ebb_cache_empty(cache, 0);
    return ebb_cache_reserve(cache, 0);
}
