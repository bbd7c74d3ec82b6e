/* A trace's profile as JSON, for `ebbtide info --json`. */
#include "tool/report/profile/pauses.h"
#include "tool/report/profile/profile.h"

static int64_t held_bytes(const ebb_memory_breakdown *breakdown) {
    return breakdown->live_bytes + breakdown->rounding_bytes;
}

static void put_pool(const ebb_profile *profile, yajl_gen json) {
    const ebb_trace *trace = &profile->analyzed->trace;
    const ebb_allocator_history *history = &trace->history;
    const ebb_memory_summary *a = &profile->diagnosis.memory;
    if (!ebb_is_from_torch(trace->origin.source)) {
        ebb_json_text(json, "history", NULL);
        return;
    }
    bool segments = trace->origin.source == EBB_SOURCE_SNAPSHOT, any = trace->blocks.count;
    const size_t *changes = a->changes;
    ebb_json_object(json, "history");
    ebb_json_number(json, "records", history->records);
    ebb_json_number(json, "host_memory_records", history->host_records);
    ebb_json_flag(json, "complete", any && !history->initial_blocks && !history->initial_changes);
    ebb_json_text(json, "settings", history->settings);
    ebb_json_number(json, "capacity_bytes",
                    history->capacity_bytes ? (int64_t)history->capacity_bytes : -1);
    ebb_json_number(json, "segments_added",
                    segments ? (int64_t)(changes[EBB_POOL_RESERVE] + changes[EBB_POOL_MAP]) : -1);
    ebb_json_number(json, "segments_released",
                    segments ? (int64_t)(changes[EBB_POOL_RELEASE] + changes[EBB_POOL_UNMAP]) : -1);
    ebb_json_number(json, "failures", changes[EBB_POOL_OOM]);
    ebb_json_number(json, "start_blocks", segments ? (int64_t)history->initial_blocks : -1);
    ebb_json_number(json, "start_load_bytes", any ? a->start.live_bytes : -1);
    ebb_json_number(json, "start_reserved_bytes", a->start.reserved_bytes);
    ebb_json_number(json, "end_allocated_bytes", any ? held_bytes(&a->end) : -1);
    ebb_json_number(json, "end_reserved_bytes", a->end.reserved_bytes);
    yajl_gen_map_close(json);
}

void ebb_diagnosis_json(const ebb_profile *profile, yajl_gen json) {
    const ebb_trace *trace = &profile->analyzed->trace;
    const ebb_diagnosis *d = &profile->diagnosis;
    size_t step = ebb_steps_before(&d->growth, trace->peak_event);
    ebb_phase phase = ebb_phase_at(&d->roles, trace->peak_event);
    ebb_json_text(json, "trace_hash", ebb_trace_hash(trace).text);
    ebb_json_object(json, "diagnosis");
    ebb_json_text(json, "cause", ebb_cause_names[d->cause]);
    const ebb_budget_failure *f = trace->failure.request_bytes ? &trace->failure : NULL;
    ebb_json_flag(json, "out_of_memory", d->oom.change || f);
    ebb_json_flag(json, "fatal", d->oom.fatal || ebb_trace_ends_in_failure(trace));
    ebb_json_number(json, "need_bytes",
                    d->oom.change ? d->oom.need_bytes
                    : f           ? (int64_t)f->need_bytes
                                  : -1);
    ebb_json_number(json, "room_bytes",
                    d->oom.change ? d->oom.available_bytes
                    : f           ? (int64_t)f->budget_bytes
                                  : -1);
    ebb_json_text(json, "failed_op", f && f->op[0] ? f->op : NULL);
    ebb_json_number(json, "suggested_budget_bytes", f ? (int64_t)f->suggested_bytes : -1);
    ebb_json_number(json, "growth_bytes", trace->blocks.count ? d->growth.step_bytes : -1);
    ebb_json_number(json, "peak_step",
                    trace->blocks.count && step < d->growth.steps.count
                        ? (int64_t)d->growth.steps.at[step].number
                        : -1);
    ebb_json_text(json, "peak_phase", phase ? ebb_phase_names[phase] : NULL);
    yajl_gen_map_close(json);
}

void ebb_profile_json(const ebb_profile *profile, yajl_gen json) {
    const ebb_analyzed_trace *analyzed = profile->analyzed;
    const ebb_trace *trace = &analyzed->trace;
    const ebb_steps *steps = &analyzed->steps;
    const ebb_memory_summary *memory = &profile->diagnosis.memory;
    bool any = trace->blocks.count, stepped = any && steps->kind != EBB_STEPS_NONE;
    int64_t ops = trace->counts[EBB_EVENT_OP] ? (int64_t)trace->counts[EBB_EVENT_OP] : -1;
    ebb_json_text(json, "source", ebb_source_names[trace->origin.source]);
    ebb_json_text(json, "command", trace->command);
    ebb_json_text(json, "ending", trace->ending);
    ebb_json_number(json, "pid", trace->origin.pid ? trace->origin.pid : -1);
    ebb_json_number(json, "events", trace->events.count);
    ebb_json_number(json, "lost_events", trace->origin.lost_events);
    ebb_json_number(json, "paging_ns", trace->paging_ns);
    ebb_pauses_json(trace, json);
    ebb_json_number(json, "allocations", trace->blocks.count - trace->history.initial_blocks);
    ebb_json_number(json, "frees", trace->counts[EBB_EVENT_FREE]);
    ebb_json_number(json, "ops", ops);
    ebb_json_number(json, "kernels",
                    ebb_has_gpu_data(trace->origin.source) ? profile->gpu.kernel_count : ops);
    ebb_json_number(json, "steps", steps->count);
    ebb_json_text(json, "steps_kind", ebb_steps_kind_names[steps->kind]);
    ebb_json_number(json, "period_events", stepped ? (int64_t)steps->period_events : -1);
    ebb_json_number(json, "step_ns", steps->step_ns);
    ebb_json_number(json, "baseline_step_ns", ebb_step_time_ns(analyzed));
    ebb_json_number(json, "peak_load_bytes", any ? (int64_t)trace->peak_load_bytes : -1);
    ebb_json_number(json, "peak_allocated_bytes", any ? memory->peak_held_bytes : -1);
    ebb_json_number(json, "peak_reserved_bytes", memory->most_reserved.reserved_bytes);
    ebb_json_number(json, "step_peak_load_bytes",
                    any ? (int64_t)ebb_steady_peak_bytes(analyzed) : -1);
    ebb_json_number(
        json, "persistent_bytes",
        stepped ? (int64_t)ebb_bytes_with_lifetime(&analyzed->cycle, EBB_LIFE_PERSISTENT) : -1);
    ebb_json_number(json, "leaked_bytes",
                    stepped ? (int64_t)ebb_bytes_with_lifetime(&analyzed->cycle, EBB_LIFE_LEAKED)
                            : -1);
    ebb_gpu_json(&profile->gpu, json);
    put_pool(profile, json);
    ebb_diagnosis_json(profile, json);
}
