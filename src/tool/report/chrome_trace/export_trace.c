/* A trace as a Chrome trace: memory counters, steps, ops, GPU work and large blocks. */
#include "tool/report/chrome_trace/event_writer.h"
#include "tool/report/chrome_trace/export.h"
#include "tool/trace/pool_cursor.h"

#include <inttypes.h>

enum { BLOCK_SHARE = 1000 }; /* a block is shown if it exceeds the peak load divided by this */

typedef struct {
    ebb_chrome_writer chrome;
    const ebb_trace *trace;
    int64_t origin_ns; /* viewers read times as doubles, so they begin at 0 */
} trace_exporter;

static bool counts_events(const ebb_trace *trace) {
    return !ebb_is_timed(trace) && trace->origin.source != EBB_SOURCE_BUFFERS;
}

/* An index past the last event gives the last one's time. */
static int64_t time_of(const trace_exporter *w, size_t event) {
    const ebb_trace *trace = w->trace;
    if (!trace->events.count)
        return 0;
    event = EBB_MIN(event, trace->events.count - 1);
    return counts_events(trace) ? (int64_t)event : trace->events.at[event].time_ns - w->origin_ns;
}

static int64_t find_origin(const ebb_trace *trace) {
    int64_t origin_ns = INT64_MAX;
    EBB_EACH (event, trace->events)
        origin_ns = EBB_MIN(origin_ns, event->time_ns);
    EBB_EACH (work, trace->gpu.work)
        origin_ns = EBB_MIN(origin_ns, work->start_ns);
    EBB_EACH (range, trace->gpu.ranges)
        origin_ns = EBB_MIN(origin_ns, range->begin_ns);
    EBB_EACH (usage, trace->gpu.usage)
        origin_ns = EBB_MIN(origin_ns, usage->time_ns);
    EBB_EACH (step, trace->history.steps)
        origin_ns = EBB_MIN(origin_ns, step->begin_ns);
    return origin_ns < INT64_MAX && ebb_is_timed(trace) ? origin_ns : 0;
}

static void put_site(const trace_exporter *w, uint32_t site) {
    if (site != EBB_NONE)
        ebb_json_text(w->chrome.json, "site", ebb_name(&w->trace->names, site));
}

static void put_failure(trace_exporter *w, ebb_chrome_track *track, const ebb_pool_cursor *pool,
                        const ebb_pool_change *failure) {
    yajl_gen json = w->chrome.json;
    ebb_chrome_instant(&w->chrome, track, "Out of memory", time_of(w, failure->event));
    ebb_json_number(json, "request_bytes", failure->size_bytes);
    ebb_json_number(json, "live_bytes", pool->live_bytes);
    ebb_json_number(json, "reserved_bytes", pool->reserved_bytes);
    if (failure->device_free_bytes >= 0)
        ebb_json_number(json, "device_free_bytes", failure->device_free_bytes);
    put_site(w, failure->site);
    ebb_chrome_end_event(&w->chrome);
}

static void put_pool(trace_exporter *w) {
    const ebb_trace *trace = w->trace;
    ebb_chrome_counter live = {.name = "Live"}, held = {.name = "Allocated"},
                       reserved = {.name = "Reserved"};
    ebb_chrome_track marks = {.name = "Marks"};
    ebb_pool_cursor pool = {.trace = trace};
    for (;;) {
        const ebb_pool_change *change = ebb_pool_cursor_next_change(&pool);
        int64_t time_ns = time_of(w, pool.event);
        if (!ebb_pool_cursor_advance(&pool))
            break;
        if (change && change->kind == EBB_POOL_OOM)
            put_failure(w, &marks, &pool, change);
        if (!change && pool.event == trace->peak_event + 1 && trace->peak_load_bytes) {
            ebb_chrome_instant(&w->chrome, &marks, "Peak load", time_ns);
            ebb_json_number(w->chrome.json, "live_bytes", pool.live_bytes);
            ebb_chrome_end_event(&w->chrome);
        }
        if (!ebb_pool_cursor_is_initialized(&pool))
            continue;
        ebb_chrome_counter_set(&w->chrome, &live, time_ns, pool.live_bytes);
        if (trace->origin.source == EBB_SOURCE_SNAPSHOT)
            ebb_chrome_counter_set(&w->chrome, &held, time_ns, pool.held_bytes);
        if (trace->history.changes.count)
            ebb_chrome_counter_set(&w->chrome, &reserved, time_ns, pool.reserved_bytes);
    }
    ebb_chrome_counter *all[] = {&live, &held, &reserved};
    for (size_t i = 0; i < EBB_LENGTH(all); i++)
        ebb_chrome_counter_end(&w->chrome, all[i], time_of(w, SIZE_MAX));
    ebb_chrome_track_free(&marks);
    ebb_pool_cursor_free(&pool);
}

static void put_usage(trace_exporter *w) {
    ebb_chrome_counter all[] = {
        {.name = "Pool"}, {.name = "From the driver"}, {.name = "Used on the device"}};
    EBB_EACH (usage, w->trace->gpu.usage) {
        uint64_t bytes[] = {usage->pool_bytes, usage->driver_bytes, usage->used_bytes};
        for (size_t i = 0; i < EBB_LENGTH(all) - !usage->used_bytes; i++)
            ebb_chrome_counter_set(&w->chrome, &all[i], usage->time_ns - w->origin_ns,
                                   (int64_t)bytes[i]);
    }
    for (size_t i = 0; i < EBB_LENGTH(all); i++)
        ebb_chrome_counter_end(&w->chrome, &all[i], time_of(w, SIZE_MAX));
}

static void put_step(trace_exporter *w, ebb_chrome_track *track, size_t number, int64_t begin_ns,
                     int64_t end_ns) {
    char name[32];
    snprintf(name, sizeof name, "Step %zu", number);
    ebb_chrome_slice(&w->chrome, track, "step", name, begin_ns, end_ns);
    ebb_chrome_end_event(&w->chrome);
}

static void put_steps(trace_exporter *w) {
    const ebb_trace *trace = w->trace;
    ebb_chrome_track track = {.name = "Steps"};
    ebb_steps steps = {0};
    size_t count = 0;
    EBB_EACH (step, trace->history.steps)
        put_step(w, &track, ++count, step->begin_ns - w->origin_ns, step->end_ns - w->origin_ns);
    for (size_t i = 0, begin = 0; !trace->history.steps.count && i < trace->events.count; i++)
        if (trace->events.at[i].kind == EBB_EVENT_STEP) {
            size_t number = ++count + ebb_skipped_steps(&trace->pauses, i);
            if (!ebb_is_paused_in(&trace->pauses, begin + (count > 1), i + 1))
                put_step(w, &track, number, time_of(w, begin), time_of(w, i));
            begin = i;
        }
    if (!count && trace->events.count)
        ebb_steps_find(trace, &steps);
    for (size_t i = 0; steps.kind != EBB_STEPS_NONE && i < steps.steady.count; i++)
        put_step(w, &track, i + 1, time_of(w, steps.steady.at[i].begin),
                 time_of(w, steps.steady.at[i].end));
    ebb_steps_free(&steps);
    ebb_chrome_track_free(&track);
}

/* Pauses are drawn, since they would otherwise look like idle time. */
static void put_pauses(trace_exporter *w) {
    ebb_chrome_track track = {.name = "Recorder"};
    EBB_EACH (pause, w->trace->pauses.list) {
        int64_t begin_ns = EBB_MAX(pause->begin_ns - w->origin_ns, 0);
        ebb_chrome_slice(&w->chrome, &track, "pause", "Paused", begin_ns,
                         EBB_MAX(pause->end_ns - w->origin_ns, begin_ns));
        ebb_chrome_end_event(&w->chrome);
    }
    ebb_chrome_track_free(&track);
}

/* An op, a range or a piece of the GPU's work. */
typedef struct {
    int64_t begin_ns, end_ns;
    uint64_t size_bytes;
    const char *category;
    uint32_t track, name, op;
} timed_slice;

typedef EBB_VEC(timed_slice) timed_slices;

static int by_track_then_time(const void *left, const void *right) {
    const timed_slice *a = left, *b = right;
    EBB_ORDER_BY(a->track, b->track);
    EBB_ORDER_BY(a->begin_ns, b->begin_ns);
    EBB_ORDER_BY(b->end_ns, a->end_ns);
    EBB_ORDER_BY(a->op, b->op);
    return EBB_COMPARE(a->name, b->name);
}

/* Empties the list. */
static void put_slices(trace_exporter *w, timed_slices *list, const char *track_name, bool nests) {
    EBB_SORT(*list, by_track_then_time);
    for (size_t i = 0; i < list->count;) {
        uint32_t number = list->at[i].track;
        char *name = ebb_format("%s %" PRIu32, track_name, number);
        ebb_chrome_track track = {.name = name, .nests = nests};
        for (; i < list->count && list->at[i].track == number; i++) {
            const timed_slice *s = &list->at[i];
            ebb_chrome_slice(&w->chrome, &track, s->category, ebb_name(&w->trace->names, s->name),
                             s->begin_ns - w->origin_ns, s->end_ns - w->origin_ns);
            if (s->op != EBB_NONE)
                ebb_json_number(w->chrome.json, "op", s->op);
            if (s->size_bytes)
                ebb_json_number(w->chrome.json, "bytes", s->size_bytes);
            ebb_chrome_end_event(&w->chrome);
        }
        ebb_chrome_track_free(&track);
        free(name);
    }
    free(list->at);
    *list = (timed_slices){0};
}

/* An op that never ends, in a program that was killed, lasts as long as the trace. */
static void list_ops(const ebb_trace *trace, timed_slices *list) {
    ebb_map open = {0}; /* by thread */
    EBB_EACH (event, trace->events) {
        if (event->kind != EBB_EVENT_OP && event->kind != EBB_EVENT_OP_END)
            continue;
        uint32_t ending = ebb_map_get(&open, event->thread), op = (uint32_t)list->count;
        if (ending < op)
            list->at[ending].end_ns = event->time_ns;
        ebb_map_put(&open, event->thread, event->kind == EBB_EVENT_OP ? op : EBB_MAX_EVENTS);
        if (event->kind == EBB_EVENT_OP)
            EBB_PUSH(*list, {event->time_ns, trace->events.at[trace->events.count - 1].time_ns, 0,
                             "op", event->thread, event->subject, op});
    }
    ebb_map_free(&open);
}

static void put_program(trace_exporter *w) {
    timed_slices list = {0};
    put_steps(w);
    put_pauses(w);
    EBB_EACH (range, w->trace->gpu.ranges)
        EBB_PUSH(list, {range->begin_ns, range->end_ns, 0, "range", range->thread, range->name,
                        EBB_NONE});
    put_slices(w, &list, "Ranges, thread", true);
    list_ops(w->trace, &list);
    put_slices(w, &list, "Ops, thread", false);
}

static void put_gpu(trace_exporter *w) {
    const ebb_gpu_trace *gpu = &w->trace->gpu;
    const char *model = ebb_name(&w->trace->names, gpu->name);
    char *name = ebb_format("GPU %" PRIu32 "%s%s", gpu->ordinal, *model ? ": " : "", model);
    ebb_chrome_group(&w->chrome, name);
    free(name);
    timed_slices list = {0};
    EBB_EACH (work, gpu->work)
        EBB_PUSH(list, {work->start_ns, work->end_ns, work->size_bytes, ebb_work_names[work->kind],
                        work->stream, work->name, work->op});
    put_slices(w, &list, "Stream", false);
}

static void put_block(trace_exporter *w, uint32_t index) {
    const ebb_trace *trace = w->trace;
    const ebb_block *block = &trace->blocks.at[index];
    const char *name = block->site == EBB_NONE ? "No site" : ebb_name(&trace->names, block->site);
    ebb_text scratch;
    ebb_chrome_async_begin(&w->chrome, name, index, time_of(w, block->alloc_event));
    ebb_json_text(w->chrome.json, "block", ebb_block_label(trace, index, &scratch));
    ebb_json_number(w->chrome.json, "bytes", block->size_bytes);
    if (block->phase != EBB_PHASE_UNKNOWN)
        ebb_json_text(w->chrome.json, "phase", ebb_phase_names[block->phase]);
    ebb_chrome_end_event(&w->chrome);
    ebb_chrome_async_end(&w->chrome, name, index, time_of(w, block->free_event));
}

static void put_context(const trace_exporter *w) {
    const ebb_trace *trace = w->trace;
    yajl_gen json = w->chrome.json;
    ebb_json_text(json, "displayTimeUnit", "ns");
    ebb_json_object(json, "otherData");
    ebb_json_text(json, "input", trace->title);
    ebb_json_text(json, "source", ebb_source_names[trace->origin.source]);
    ebb_json_flag(json, "simulated", false);
    ebb_json_text(json, "clock",
                  ebb_is_timed(trace)    ? "time"
                  : counts_events(trace) ? "events"
                                         : "positions");
    ebb_json_number(json, "origin_ns", w->origin_ns);
    yajl_gen_map_close(json);
}

void ebb_chrome_export_trace(const ebb_trace *trace, FILE *file) {
    trace_exporter w = {{.json = ebb_json_begin(file)}, trace, find_origin(trace)};
    put_context(&w);
    ebb_json_array(w.chrome.json, "traceEvents");
    if (trace->blocks.count || trace->history.changes.count) {
        ebb_chrome_group(&w.chrome,
                         ebb_is_timed(trace) ? "Memory" : "Memory (in order, with no times)");
        put_pool(&w);
        put_usage(&w);
    }
    ebb_chrome_group(&w.chrome, "Program");
    put_program(&w);
    if (trace->gpu.work.count)
        put_gpu(&w);
    if (trace->blocks.count)
        ebb_chrome_group(&w.chrome, "Large blocks, by site");
    for (uint32_t block = 0; block < trace->blocks.count; block++)
        if (trace->blocks.at[block].size_bytes > trace->peak_load_bytes / BLOCK_SHARE)
            put_block(&w, block);
    yajl_gen_array_close(w.chrome.json);
    ebb_json_end(w.chrome.json);
}
