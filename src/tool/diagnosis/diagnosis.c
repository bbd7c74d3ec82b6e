#include "tool/diagnosis/diagnosis.h"

const char *const ebb_cause_names[] = {NULL,           "live",    "fragmentation",
                                       "leak",         "outside", "limit",
                                       "private_pool", "streams", "request"};

/* The most that a failed request asks of the driver beyond its size, and what a CUDA context and
 * its libraries commonly take. */
#define SEGMENT_SLACK_BYTES (20 << 20)
#define USUAL_OUTSIDE_BYTES (INT64_C(1) << 30)

/* Why cached bytes went unused. */
static ebb_cause cause_of_cache(const ebb_free_memory *free) {
    const int64_t *bytes = free->bytes;
    int64_t own_bytes = bytes[EBB_FREE_USABLE] + bytes[EBB_FREE_OTHER_SIZE];
    if (bytes[EBB_FREE_OTHER_POOL] > EBB_MAX(own_bytes, bytes[EBB_FREE_OTHER_STREAM]))
        return EBB_CAUSE_PRIVATE_POOL;
    return bytes[EBB_FREE_OTHER_STREAM] > own_bytes ? EBB_CAUSE_STREAMS : EBB_CAUSE_FRAGMENTATION;
}

static ebb_cause cause_of_oom(const ebb_diagnosis *d) {
    const ebb_oom *oom = &d->oom;
    int64_t shortfall_bytes = oom->need_bytes - oom->available_bytes;
    int64_t request_bytes = (int64_t)oom->change->size_bytes;
    if (oom->change->device_free_bytes >= request_bytes + SEGMENT_SLACK_BYTES)
        return EBB_CAUSE_LIMIT;
    if (oom->fatal && oom->exceeds_device)
        return EBB_CAUSE_REQUEST;
    if (d->growth.total_bytes > EBB_MAX(shortfall_bytes, oom->breakdown.live_bytes / 20))
        return EBB_CAUSE_LEAK;
    /* Cached bytes under 0.5% of the available memory do not count as fragmentation. */
    if (shortfall_bytes <= 0 && oom->breakdown.cached_bytes >= oom->available_bytes / 200)
        return cause_of_cache(&oom->free);
    int64_t unusual_bytes =
        EBB_MAX(oom->breakdown.outside_bytes, oom->min_outside_bytes) - USUAL_OUTSIDE_BYTES;
    return unusual_bytes > EBB_MAX(shortfall_bytes, oom->available_bytes / 10) ? EBB_CAUSE_OUTSIDE
                                                                               : EBB_CAUSE_LIVE;
}

static bool is_much_cached(const ebb_memory_summary *memory) {
    int64_t reserved_bytes = memory->most_reserved.reserved_bytes;
    return reserved_bytes - memory->peak_held_bytes > reserved_bytes / 6;
}

/* The stream whose blocks hold most at the peak. */
static uint32_t busiest_stream(const ebb_trace *trace) {
    ebb_map indices = {0};
    EBB_VEC(uint64_t) totals_bytes = {0};
    uint64_t most_bytes = 0;
    uint32_t stream = 0;
    EBB_EACH (block, trace->blocks) {
        if (!ebb_is_live_at_peak(trace, block))
            continue;
        if (ebb_map_get(&indices, block->stream) == EBB_NONE) {
            ebb_map_put(&indices, block->stream, (uint32_t)totals_bytes.count);
            EBB_PUSH(totals_bytes, 0);
        }
        uint64_t bytes = totals_bytes.at[ebb_map_get(&indices, block->stream)] += block->size_bytes;
        stream = bytes > most_bytes ? block->stream : stream;
        most_bytes = EBB_MAX(most_bytes, bytes);
    }
    ebb_map_free(&indices);
    free(totals_bytes.at);
    return stream;
}

static void find_cache_owners(const ebb_trace *trace, ebb_diagnosis *d) {
    bool shared = false;
    d->free = (ebb_free_memory){0};
    EBB_EACH (change, trace->history.changes)
        shared |= change->private_pool || change->stream;
    if (!shared || d->oom.change || !is_much_cached(&d->memory))
        return;
    ebb_pool_cursor pool = {trace, .tracks_addresses = true};
    while (pool.event + pool.change < d->memory.most_reserved_position)
        ebb_pool_cursor_advance(&pool);
    ebb_free_memory_find(&pool, &(ebb_pool_change){.stream = busiest_stream(trace)}, &d->free);
    ebb_pool_cursor_free(&pool);
}

static ebb_cause find_cause(const ebb_trace *trace, const ebb_diagnosis *d) {
    const ebb_memory_summary *memory = &d->memory;
    if (d->oom.change)
        return cause_of_oom(d);
    if (ebb_trace_ends_in_failure(trace))
        return EBB_CAUSE_LIMIT;
    if (!trace->blocks.count)
        return EBB_CAUSE_NONE;
    if (d->growth.step_bytes > (int64_t)trace->peak_load_bytes / 1000)
        return EBB_CAUSE_LEAK;
    if (!is_much_cached(memory))
        return EBB_CAUSE_LIVE;
    /* If the pool never grew, its size may be due to something before the trace. */
    ebb_cause cause = cause_of_cache(&d->free);
    return memory->most_reserved.reserved_bytes > memory->start.reserved_bytes ||
                   cause == EBB_CAUSE_PRIVATE_POOL
               ? cause
               : EBB_CAUSE_LIVE;
}

void ebb_diagnose(const ebb_trace *trace, const ebb_steps *steps, ebb_diagnosis *diagnosis) {
    ebb_memory_summary_make(trace, &diagnosis->memory);
    ebb_oom_analyze(trace, &diagnosis->oom);
    find_cache_owners(trace, diagnosis);
    ebb_growth_measure(trace, steps, &diagnosis->growth);
    ebb_role_classifier_make(trace, &diagnosis->growth, &diagnosis->roles);
    diagnosis->cause = find_cause(trace, diagnosis);
}

void ebb_diagnosis_free(ebb_diagnosis *diagnosis) {
    free(diagnosis->oom.free.holders.at);
    free(diagnosis->free.holders.at);
    ebb_growth_free(&diagnosis->growth);
    ebb_role_classifier_free(&diagnosis->roles);
}
