#include "tool/allocators/torch_replay.h"

#include "tool/allocators/registry.h"
#include "tool/allocators/torch_initial_state.h"
#include "tool/trace/segments.h"

enum { SAMPLE_EVENTS = 200 * 1000 };

typedef struct {
    const ebb_torch_run *run;
    ebb_cache cache;
    uint32_t *chunks;       /* by block */
    size_t change;          /* the next */
    ebb_segments private;   /* recorded segments of private pools */
    ebb_map fixed_pools;    /* private pools that are not modelled, but reserve as recorded */
    uint64_t fixed_bytes;   /* what those have reserved */
    int64_t recorded_bytes; /* reserved so far */
    size_t misplaced_blocks;
} replay;

static bool retry(ebb_cache *cache, const ebb_pool_change *failure, uint64_t segment_address) {
    uint32_t chunk = ebb_cache_alloc(cache, ebb_owner_of(failure), EBB_MAX(failure->size_bytes, 1),
                                     segment_address);
    if (chunk)
        ebb_cache_dealloc(cache, chunk);
    return chunk;
}

/* A request that fails keeps the pages that it has mapped on the way. */
static void fail_again(replay *r, const ebb_pool_change *failure, uint64_t segment_address) {
    r->cache.capacity_bytes = (uint64_t)EBB_MAX(r->recorded_bytes, 1);
    retry(&r->cache, failure, segment_address);
    r->cache.capacity_bytes = r->run->capacity_bytes;
}

static bool is_fixed(const replay *r, uint16_t private_pool) {
    return ebb_map_get(&r->fixed_pools, private_pool) != EBB_NONE;
}

/* A run from an empty cache cannot repeat the requests that filled a private pool before the
 * history began, and no setting makes such a pool give anything back. */
static bool change_fixed_pool(replay *r, const ebb_pool_change *change) {
    int64_t bytes = ebb_reserved_change(change);
    if (bytes < 0)
        r->cache.reserved_bytes -= EBB_MIN(r->fixed_bytes, change->size_bytes);
    r->fixed_bytes = (uint64_t)EBB_MAX((int64_t)r->fixed_bytes + bytes, 0);
    if (bytes < 0 || ebb_cache_reserve(&r->cache, change->size_bytes))
        return true;
    r->cache.flushes++;
    ebb_cache_empty(&r->cache, 0);
    return ebb_cache_reserve(&r->cache, change->size_bytes);
}

/* Applies the recorded changes that precede an event. For a new segment it only returns the
 * address. */
static bool apply_changes(replay *r, size_t event, uint64_t *segment_address) {
    const ebb_torch_run *run = r->run;
    const ebb_allocator_history *history = &run->trace->history;
    bool repeats_pages = run->config.expandable && !run->headroom;
    for (; r->change < history->changes.count && history->changes.at[r->change].event <= event;
         r->change++) {
        const ebb_pool_change *change = &history->changes.at[r->change];
        r->recorded_bytes += ebb_reserved_change(change);
        if (change->private_pool)
            ebb_segments_apply(&r->private, change, false);
        bool initial = r->change < history->initial_changes;
        if (initial && change->private_pool && !run->resumes)
            ebb_map_put(&r->fixed_pools, change->private_pool, 0);
        bool fixed = change->kind != EBB_POOL_OOM && is_fixed(r, change->private_pool);
        if (fixed && !change_fixed_pool(r, change))
            return false;
        if (initial || fixed)
            continue;
        if (change->kind == EBB_POOL_RESERVE || change->kind == EBB_POOL_MAP) {
            *segment_address = run->resumes ? change->address : 0;
            r->cache.retrying |= repeats_pages && r->change && change[-1].kind == EBB_POOL_UNMAP &&
                                 change[-1].event == change->event;
        } else if (change->kind == EBB_POOL_OOM) {
            if (run->retries && !retry(&r->cache, change, 0))
                return false;
            if (repeats_pages && *segment_address)
                fail_again(r, change, *segment_address);
            *segment_address = 0;
        } else if (run->headroom ? !run->headroom->forced[r->change]
                                 : !ebb_cache_release(&r->cache, change->address)) {
            ebb_cache_empty(&r->cache, change->private_pool);
        }
    }
    return true;
}

static bool allocate(replay *r, uint32_t index, uint64_t segment_address) {
    const ebb_trace *trace = r->run->trace;
    const ebb_block *block = &trace->blocks.at[index];
    if (r->chunks[index] || !block->size_bytes)
        return true;
    uint64_t recorded =
        trace->history.locations.count ? trace->history.locations.at[index].address : 0;
    const ebb_pool_change *segment = ebb_segment_from(&r->private, recorded);
    ebb_cache_owner owner = {block->stream,
                             segment && segment->address <= recorded ? segment->private_pool : 0};
    if (is_fixed(r, owner.private_pool))
        return true;
    r->chunks[index] = ebb_cache_alloc(&r->cache, owner, block->size_bytes, segment_address);
    if (!r->chunks[index])
        return false;
    const ebb_pool_chunk *chunk = &r->cache.chunks.all.at[r->chunks[index]];
    r->misplaced_blocks += r->run->resumes && recorded && recorded != chunk->address + chunk->shift;
    if (r->run->addresses)
        r->run->addresses[index] = chunk->address + chunk->shift;
    return true;
}

static bool replay_events(replay *r, size_t count) {
    for (size_t i = 0;; i++) {
        uint64_t segment_address = 0;
        if (!apply_changes(r, i, &segment_address))
            return false;
        if (i == count)
            return true;
        const ebb_event *event = &r->run->trace->events.at[i];
        if (event->kind == EBB_EVENT_FREE && r->chunks[event->subject])
            ebb_cache_dealloc(&r->cache, r->chunks[event->subject]);
        if (event->kind == EBB_EVENT_ALLOC && !allocate(r, event->subject, segment_address))
            return false;
    }
}

/* With no capacity given, assumes a device on which an expandable segment seldom runs out of
 * addresses. */
static uint64_t device_bytes(const ebb_torch_run *run) {
    uint64_t bytes = run->capacity_bytes ? run->capacity_bytes
                                         : 4 * run->trace->peak_load_bytes + 1024 * EBB_MIB;
    bytes = EBB_MAX(bytes, run->trace->history.capacity_bytes);
    return EBB_MIN(bytes, EBB_MAX_BLOCK_BYTES);
}

static ebb_torch_outcome replay_prefix(const ebb_torch_run *run, size_t count) {
    replay r = {run,
                {run->config, run->capacity_bytes,
                 run->config.fraction < 1 ? run->capacity_bytes : 0, device_bytes(run),
                 .chunks = {.rising = run->rising, .by_age = run->by_age}},
                .chunks = EBB_NEW(uint32_t, run->trace->blocks.count)};
    bool finished =
        (!run->resumes || ebb_cache_restore_initial_state(&r.cache, run->trace, r.chunks)) &&
        replay_events(&r, count);
    ebb_cache_free(&r.cache);
    ebb_segments_free(&r.private);
    ebb_map_free(&r.fixed_pools);
    free(r.chunks);
    return (ebb_torch_outcome){finished, r.cache.peak_reserved_bytes, r.cache.flushes,
                               r.misplaced_blocks};
}

ebb_torch_outcome ebb_torch_replay(const ebb_torch_run *run) {
    return replay_prefix(run, run->trace->events.count);
}

/* Some drivers mostly give rising addresses, and others falling ones. */
static bool do_addresses_rise(const ebb_allocator_history *history) {
    int64_t balance = 0;
    uint64_t last = 0;
    for (size_t i = history->initial_changes; i < history->changes.count; i++)
        if (history->changes.at[i].kind == EBB_POOL_RESERVE) {
            balance += last ? EBB_COMPARE(history->changes.at[i].address, last) : 0;
            last = history->changes.at[i].address;
        }
    return balance > 0;
}

ebb_torch_run ebb_torch_as_recorded(const ebb_trace *trace) {
    ebb_torch_run run = {trace, NULL, ebb_torch_config_parse(trace->history.settings),
                         .resumes = true, .rising = do_addresses_rise(&trace->history)};
    if (trace->origin.source != EBB_SOURCE_SNAPSHOT)
        return run;
    size_t count = EBB_MIN(trace->events.count, trace->history.initial_blocks + SAMPLE_EVENTS);
    size_t misplaced_blocks = replay_prefix(&run, count).misplaced_blocks;
    run.by_age = true;
    run.by_age = misplaced_blocks && replay_prefix(&run, count).misplaced_blocks < misplaced_blocks;
    return run;
}

/* Forced releases are repeated only when reproducing the recorded run. */
static uint64_t footprint_bytes(const ebb_trace *trace, bool expandable, uint64_t capacity_bytes) {
    ebb_torch_run run = ebb_torch_as_recorded(trace);
    run.capacity_bytes = capacity_bytes;
    ebb_headroom headroom;
    ebb_headroom_find(trace, &headroom);
    run.resumes = run.config.expandable == expandable;
    run.config.expandable = expandable;
    run.headroom = run.resumes && !capacity_bytes ? NULL : &headroom;
    ebb_torch_outcome outcome = ebb_torch_replay(&run);
    ebb_headroom_free(&headroom);
    return outcome.finished ? outcome.reserved_bytes : EBB_DOES_NOT_FINISH;
}

static uint64_t default_bytes(const ebb_trace *trace, uint64_t capacity_bytes) {
    return footprint_bytes(trace, false, capacity_bytes);
}

static uint64_t expandable_bytes(const ebb_trace *trace, uint64_t capacity_bytes) {
    return footprint_bytes(trace, true, capacity_bytes);
}

const ebb_allocator ebb_allocator_torch = {"torch", default_bytes, true};
const ebb_allocator ebb_allocator_torch_expandable = {"torch-expandable", expandable_bytes, true};
