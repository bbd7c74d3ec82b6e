#include "sim/torch.h"

#include "sim/inherit.h"
#include "sim/online.h"

typedef struct {
    const ebb_torch_run *run;
    ebb_cache cache;
    uint32_t *chunks; /* by block */
    size_t change;    /* the next */
} replay;

static bool retry(ebb_cache *cache, const ebb_pool_change *failure) {
    uint32_t chunk = ebb_cache_alloc(cache, failure->stream, EBB_MAX(failure->size_bytes, 1), 0);
    if (chunk)
        ebb_cache_give(cache, chunk);
    return chunk;
}

/* Takes the changes that came before an event. Of a new segment it reads only the address. */
static bool follow(replay *r, size_t event, uint64_t *segment_address) {
    const ebb_torch_run *run = r->run;
    const ebb_history *history = &run->trace->history;
    for (; r->change < history->changes.count && history->changes.at[r->change].event <= event;
         r->change++) {
        const ebb_pool_change *change = &history->changes.at[r->change];
        if (change->kind == EBB_POOL_RESERVE || change->kind == EBB_POOL_MAP) {
            *segment_address = run->resumes ? change->address : 0;
        } else if (change->kind == EBB_POOL_OOM) {
            if (run->retries && !retry(&r->cache, change))
                return false;
        } else if (run->pressure ? !run->pressure->forced[r->change]
                                 : !ebb_cache_release(&r->cache, change->address)) {
            ebb_cache_empty(&r->cache);
        }
    }
    return true;
}

static bool play(replay *r) {
    const ebb_trace *trace = r->run->trace;
    for (size_t i = 0;; i++) {
        uint64_t segment_address = 0;
        if (!follow(r, i, &segment_address))
            return false;
        if (i == trace->events.count)
            return true;
        const ebb_event *event = &trace->events.at[i];
        if (event->kind > EBB_EVENT_FREE)
            continue;
        uint32_t *chunk = &r->chunks[event->subject];
        if (event->kind == EBB_EVENT_FREE) {
            if (*chunk)
                ebb_cache_give(&r->cache, *chunk);
            continue;
        }
        const ebb_block *block = &trace->blocks.at[event->subject];
        if (!*chunk && block->size_bytes &&
            !(*chunk =
                  ebb_cache_alloc(&r->cache, block->stream, block->size_bytes, segment_address)))
            return false;
        if (*chunk && r->run->addresses)
            r->run->addresses[event->subject] = r->cache.chunks.all.at[*chunk].address;
    }
}

/* Without a capacity, it is one on which an expandable segment seldom runs out of addresses. */
static uint64_t device_bytes(const ebb_torch_run *run) {
    uint64_t bytes = run->capacity_bytes ? run->capacity_bytes
                                         : 4 * run->trace->peak_load_bytes + 1024 * EBB_MIB;
    bytes = EBB_MAX(bytes, run->trace->history.capacity_bytes);
    return EBB_MIN(bytes, EBB_MAX_BLOCK_BYTES);
}

ebb_torch_outcome ebb_torch_replay(const ebb_torch_run *run) {
    replay r = {run,
                {run->tuning, run->capacity_bytes,
                 run->tuning.fraction < 1 ? run->capacity_bytes : 0, device_bytes(run),
                 .chunks.rising = run->rising},
                EBB_NEW(uint32_t, run->trace->blocks.count),
                run->trace->history.inherited_changes};
    bool finished = (!run->resumes || ebb_inherit(&r.cache, run->trace, r.chunks)) && play(&r);
    ebb_cache_free(&r.cache);
    free(r.chunks);
    return (ebb_torch_outcome){finished, r.cache.peak_reserved_bytes, r.cache.flushes};
}

/* Only the run that was recorded repeats the releases that were forced on it. */
static uint64_t footprint_bytes(const ebb_trace *trace, bool expandable, uint64_t capacity_bytes) {
    ebb_torch_run run = {trace, NULL, ebb_tuning_read(trace->history.settings),
                         .capacity_bytes = capacity_bytes};
    ebb_pressure pressure;
    ebb_pressure_find(trace, &pressure);
    run.resumes = run.tuning.expandable == expandable;
    run.tuning.expandable = expandable;
    run.pressure = run.resumes && !capacity_bytes ? NULL : &pressure;
    ebb_torch_outcome outcome = ebb_torch_replay(&run);
    ebb_pressure_free(&pressure);
    return outcome.finished ? outcome.reserved_bytes : EBB_DOES_NOT_FINISH;
}

static uint64_t ordinary_bytes(const ebb_trace *trace, uint64_t capacity_bytes) {
    return footprint_bytes(trace, false, capacity_bytes);
}

static uint64_t expandable_bytes(const ebb_trace *trace, uint64_t capacity_bytes) {
    return footprint_bytes(trace, true, capacity_bytes);
}

const ebb_allocator ebb_allocator_torch = {"torch", ordinary_bytes, true};
const ebb_allocator ebb_allocator_torch_expandable = {"torch-expandable", expandable_bytes, true};
