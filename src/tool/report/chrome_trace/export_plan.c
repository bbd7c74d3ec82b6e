/* A plan as a Chrome trace: the last step of the simulation that scored it. */
#include "base/radix_sort.h"
#include "tool/report/chrome_trace/event_writer.h"
#include "tool/report/chrome_trace/export.h"
#include "tool/sim/memory_loads.h"
#include "tool/sim/replay.h"

#include <math.h>

typedef struct {
    ebb_chrome_writer chrome;
    const ebb_plan *plan;
    const ebb_cycle *cycle;
    ebb_replay_times times;
    double origin_ns; /* below 0 if a copy that this step awaits began in the one before */
    int64_t begin_ns, end_ns;
} plan_exporter;

static int64_t shown_ns(const plan_exporter *w, double time_ns) {
    return llround(EBB_MIN(time_ns - w->origin_ns, (double)EBB_MAX_TIME_NS));
}

static double op_end_ns(const plan_exporter *w, size_t op) {
    return w->times.starts_ns[op] + (double)w->cycle->ops.at[op].duration_ns;
}

static const ebb_cycle_block *copied(const plan_exporter *w, uint32_t copy) {
    return &w->cycle->blocks.at[w->plan->swaps.at[copy / 2].block];
}

static const char *copied_label(const plan_exporter *w, uint32_t copy) {
    return ebb_name(&w->cycle->names, copied(w, copy)->label);
}

static uint32_t awaiting_op(const plan_exporter *w, uint32_t copy) {
    const ebb_swap *swap = &w->plan->swaps.at[copy / 2];
    return (copy % 2 ? swap->in_by : swap->out_by) % (uint32_t)w->cycle->ops.count;
}

static void put_ops(plan_exporter *w) {
    ebb_chrome_track track = {.name = "Compute"};
    for (size_t op = 0; op < w->cycle->ops.count; op++) {
        bool replay = ebb_is_replay(w->plan->rebuilds, op);
        ebb_chrome_slice(&w->chrome, &track, replay ? "replay" : "op",
                         ebb_name(&w->cycle->names, w->cycle->ops.at[op].name),
                         shown_ns(w, w->times.starts_ns[op]), shown_ns(w, op_end_ns(w, op)));
        ebb_json_number(w->chrome.json, "op", (int64_t)op);
        if (replay)
            ebb_json_number(w->chrome.json, "repeats", w->plan->rebuilds->op_origins.at[op].op);
        ebb_chrome_end_event(&w->chrome);
    }
    ebb_chrome_track_free(&track);
}

/* One slice for each run of replays, with the size of the blocks that it brings back. */
static void put_rebuilds(plan_exporter *w) {
    const ebb_cycle *cycle = w->cycle;
    ebb_chrome_track track = {.name = "Rebuilds"};
    uint64_t *rebuilt_bytes = EBB_NEW(uint64_t, cycle->ops.count);
    EBB_EACH (block, cycle->blocks)
        if (block->rebuilt)
            rebuilt_bytes[ebb_ops_before(cycle, block->birth_tick)] += block->size_bytes;
    for (size_t first = 0, end = 0; first < cycle->ops.count; first = ++end) {
        uint64_t bytes = 0;
        for (; end < cycle->ops.count && ebb_is_replay(w->plan->rebuilds, end); end++)
            bytes += rebuilt_bytes[end];
        if (end == first)
            continue;
        ebb_chrome_slice(&w->chrome, &track, "rebuild", "Rebuild",
                         shown_ns(w, w->times.starts_ns[first]),
                         shown_ns(w, op_end_ns(w, end - 1)));
        ebb_json_number(w->chrome.json, "ops", end - first);
        ebb_json_number(w->chrome.json, "bytes", bytes);
        ebb_chrome_end_event(&w->chrome);
    }
    free(rebuilt_bytes);
    ebb_chrome_track_free(&track);
}

/* A stall is blamed on the copy that ended it. */
static void put_stalls(plan_exporter *w) {
    ebb_chrome_track track = {.name = "Stalls"};
    ebb_map last_awaited = {0}; /* by op */
    for (uint32_t copy = 0; copy < 2 * w->plan->swaps.count; copy++) {
        uint32_t other = ebb_map_get(&last_awaited, awaiting_op(w, copy));
        if (other == EBB_NONE || w->times.copies[other].end_ns < w->times.copies[copy].end_ns)
            ebb_map_put(&last_awaited, awaiting_op(w, copy), copy);
    }
    for (uint32_t op = 0; op < w->cycle->ops.count; op++) {
        uint32_t copy = ebb_map_get(&last_awaited, op);
        int64_t begin_ns = op ? shown_ns(w, op_end_ns(w, op - 1)) : w->begin_ns;
        int64_t end_ns = shown_ns(w, w->times.starts_ns[op]);
        if (copy == EBB_NONE || end_ns <= begin_ns)
            continue;
        ebb_chrome_slice(&w->chrome, &track, "stall",
                         copy % 2 ? "Waits for a copy in" : "Waits for a copy out", begin_ns,
                         end_ns);
        ebb_json_number(w->chrome.json, "op", op);
        ebb_json_text(w->chrome.json, "block", copied_label(w, copy));
        ebb_chrome_end_event(&w->chrome);
    }
    ebb_map_free(&last_awaited);
    ebb_chrome_track_free(&track);
}

static void put_copies(plan_exporter *w, ebb_direction direction) {
    ebb_chrome_track track = {.name = direction == EBB_OUT ? "Copies out" : "Copies in"};
    EBB_VEC(ebb_keyed) order = {0};
    for (uint32_t copy = direction; copy < 2 * w->plan->swaps.count; copy += 2)
        EBB_PUSH(order, {(uint64_t)shown_ns(w, w->times.copies[copy].begin_ns), copy});
    ebb_sort_keyed(order.at, order.count);
    EBB_EACH (next, order) {
        uint32_t copy = next->index;
        ebb_chrome_slice(&w->chrome, &track, "copy", copied_label(w, copy), (int64_t)next->key,
                         shown_ns(w, w->times.copies[copy].end_ns));
        ebb_json_number(w->chrome.json, "bytes", copied(w, copy)->size_bytes);
        ebb_json_number(w->chrome.json, "op", awaiting_op(w, copy));
        ebb_chrome_end_event(&w->chrome);
    }
    free(order.at);
    ebb_chrome_track_free(&track);
}

/* Frees the loads, which are by tick. */
static void put_loads(plan_exporter *w, const char *name, int64_t *loads) {
    const ebb_cycle *cycle = w->cycle;
    ebb_chrome_counter counter = {.name = name};
    for (uint32_t tick = 0, op = 0; tick < cycle->tick_count; tick++) {
        op += op + 1 < cycle->ops.count && tick >= cycle->ops.at[op + 1].span;
        int64_t time_ns = !cycle->ops.count               ? tick
                          : tick < cycle->ops.at[0].span  ? w->begin_ns
                          : tick <= cycle->ops.at[op].end ? shown_ns(w, w->times.starts_ns[op])
                                                          : shown_ns(w, op_end_ns(w, op));
        ebb_chrome_counter_set(&w->chrome, &counter, time_ns, loads[tick]);
    }
    ebb_chrome_counter_end(&w->chrome, &counter, w->end_ns);
    free(loads);
}

static void put_constant(plan_exporter *w, const char *name, uint64_t bytes) {
    ebb_chrome_counter counter = {.name = name};
    if (bytes)
        ebb_chrome_counter_set(&w->chrome, &counter, w->begin_ns, (int64_t)bytes);
    ebb_chrome_counter_end(&w->chrome, &counter, w->end_ns);
}

static void put_figures(const plan_exporter *w) {
    yajl_gen json = w->chrome.json;
    ebb_json_flag(json, "simulated", true);
    ebb_json_text(json, "swap", w->plan->swap_name);
    ebb_json_text(json, "place", w->plan->place_name);
    ebb_json_number(json, "footprint_bytes", w->plan->footprint_bytes);
    ebb_json_number(json, "moved_bytes", w->plan->moved_bytes);
    if (w->cycle->ops.count) {
        ebb_json_number(json, "step_ns", w->plan->step_ns);
        ebb_json_number(json, "stall_ns", w->plan->stall_ns);
    }
    if (w->plan->rebuilds) {
        ebb_json_flag(json, "estimate", ebb_is_estimate(w->plan));
        ebb_json_number(json, "recompute_ns", ebb_recompute_ns(w->plan));
        ebb_json_number(json, "recomputed_bytes", ebb_recomputed_bytes(w->plan));
    }
}

static void put_tracks(plan_exporter *w) {
    const ebb_plan *plan = w->plan;
    char *name = ebb_format("Simulated: %s + %s%s", plan->swap_name, plan->place_name,
                            ebb_is_estimate(plan) ? ", recomputing (an estimate)"
                            : plan->rebuilds      ? ", recomputing"
                            : w->cycle->ops.count ? ""
                                                  : " (in order, with no times)");
    ebb_chrome_group(&w->chrome, name);
    free(name);
    ebb_chrome_track track = {.name = "Step"};
    ebb_chrome_slice(&w->chrome, &track, "step", "Simulated step", w->begin_ns, w->end_ns);
    put_figures(w);
    ebb_chrome_end_event(&w->chrome);
    ebb_chrome_track_free(&track);
    put_ops(w);
    if (plan->rebuilds)
        put_rebuilds(w);
    put_stalls(w);
    put_copies(w, EBB_OUT);
    put_copies(w, EBB_IN);
    put_loads(w, "Resident", ebb_resident_loads(w->cycle, &plan->swaps));
    if (ebb_plan_evicts(plan))
        put_loads(w, "Live", ebb_live_loads(plan));
    put_constant(w, "Footprint", plan->footprint_bytes);
    put_constant(w, "Budget", plan->budget_bytes);
}

void ebb_chrome_export_plan(const ebb_plan *plan, const char *title, const char *link_origin,
                            FILE *file) {
    const ebb_cycle *cycle = plan->cycle;
    size_t ops = cycle->ops.count, copies = 2 * plan->swaps.count;
    yajl_gen json = ebb_json_begin(file);
    plan_exporter w = {{.json = json},
                       plan,
                       cycle,
                       .times = {EBB_NEW(double, ops + 1), EBB_NEW(ebb_copy_times, copies)}};
    ebb_replay(cycle, &plan->swaps, &plan->link, &w.times);
    for (size_t copy = 0; copy < copies; copy++)
        w.origin_ns = fmin(w.origin_ns, floor(w.times.copies[copy].begin_ns));
    w.begin_ns = shown_ns(&w, 0);
    w.end_ns = ops ? shown_ns(&w, op_end_ns(&w, ops - 1)) : cycle->tick_count;

    ebb_json_text(json, "displayTimeUnit", "ns");
    ebb_json_object(json, "otherData");
    ebb_json_text(json, "input", title);
    ebb_json_text(json, "clock", ops ? "time" : "events");
    put_figures(&w);
    ebb_json_link(json, &plan->link, link_origin);
    yajl_gen_map_close(json);
    ebb_json_array(json, "traceEvents");
    put_tracks(&w);
    yajl_gen_array_close(json);
    ebb_json_end(json);
    free(w.times.starts_ns);
    free(w.times.copies);
}
