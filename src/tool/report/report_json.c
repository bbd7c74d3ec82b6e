/* The output of `ebbtide report --json` and `ebbtide plan --json`. */
#include "base/radix_sort.h"
#include "tool/report/batch_section.h"
#include "tool/report/output/csv_and_json.h"
#include "tool/report/report.h"

static void put_context(yajl_gen json, const ebb_report *report) {
    ebb_json_number(json, "peak_load_bytes", report->analyzed->trace.peak_load_bytes);
    ebb_json_number(json, "baseline_step_ns", ebb_step_time_ns(report->analyzed));
    ebb_json_text(json, "placement_only_because", ebb_why_no_swaps(report->analyzed));
    ebb_json_number(json, "kept_scanned_bytes", report->analyzed->scanned_bytes);
    ebb_json_flag(json, "lengths_vary", report->analyzed->cycle.lengths_vary);
    ebb_json_flag(json, "timed_out", report->comparison->timed_out);
    ebb_json_number(json, "seed", report->config->seed);
    ebb_json_link(json, &report->config->link, report->link_origin);
    ebb_ranks_json(report->job, report->comparison, json);
}

static void put_figures(yajl_gen json, const ebb_report *report,
                        const ebb_strategy_result *result) {
    const ebb_plan *plan = &result->plan;
    bool timed = ebb_is_timed(&report->analyzed->trace);
    int64_t recorded_ns = ebb_step_time_ns(report->analyzed);
    bool as_recorded = ebb_needs_recording(report->analyzed) && recorded_ns >= 0;
    ebb_json_text(json, "swap", plan->swap_name);
    ebb_json_text(json, "place", plan->place_name);
    ebb_json_number(json, "budget_bytes", plan->budget_bytes ? (int64_t)plan->budget_bytes : -1);
    ebb_json_flag(json, "fits", result->fits);
    ebb_json_number(json, "footprint_bytes", plan->footprint_bytes);
    ebb_json_number(json, "load_bytes", plan->load_bytes);
    ebb_json_number(json, "bound_bytes", plan->bound_bytes);
    ebb_json_number(json, "step_ns", as_recorded ? recorded_ns : timed ? plan->step_ns : -1);
    ebb_json_number(json, "stall_ns", timed ? plan->stall_ns : -1);
    ebb_json_number(json, "stall_bound_ns", timed ? result->stall_bound_ns : -1);
    ebb_json_number(json, "recompute_ns", timed ? ebb_recompute_ns(plan) : -1);
    ebb_json_number(json, "recomputed_bytes", ebb_recomputed_bytes(plan));
    if (report->config->recompute || plan->rebuilds) {
        ebb_json_text(json, "recompute", plan->rebuilds ? "search" : "none");
        ebb_json_flag(json, "estimate", ebb_is_estimate(plan));
        ebb_json_number(json, "added_bound_ns",
                        timed && result->stall_bound_ns >= 0 ? result->added_bound_ns : -1);
    }
    ebb_json_number(json, "moved_bytes", plan->moved_bytes);
    ebb_json_number(json, "host_bytes", plan->host_bytes);
    ebb_json_flag(json, "swaps_scanned", ebb_plan_swaps_scanned(plan));
}

static void put_advice(yajl_gen json, const ebb_report *report) {
    const ebb_advice *advice = report->advice;
    const ebb_torch_setting *setting = ebb_suggested_setting(report);
    if (!advice->settings.count) {
        ebb_json_text(json, "advice", NULL);
        return;
    }
    ebb_json_object(json, "advice");
    ebb_json_number(json, "limit_bytes", advice->limit_bytes ? (int64_t)advice->limit_bytes : -1);
    ebb_json_text(json, "setting", setting ? setting->text : NULL);
    ebb_json_flag(json, "enough", ebb_setting_is_enough(report));
    yajl_gen_map_close(json);
}

static void put_comparison(yajl_gen json, const ebb_report *report) {
    put_context(json, report);
    ebb_json_array(json, "results");
    EBB_EACH (result, report->comparison->results) {
        ebb_json_object(json, NULL);
        put_figures(json, report, result);
        ebb_json_flag(json, "baseline", result->baseline);
        ebb_json_flag(json, "outside", result->external);
        ebb_json_flag(json, "winner", result == report->comparison->winner);
        yajl_gen_map_close(json);
    }
    yajl_gen_array_close(json);
    put_advice(json, report);
}

void ebb_report_json(const ebb_report *report, FILE *file) {
    yajl_gen json = ebb_json_begin(file);
    if (report->comparison) {
        put_comparison(json, report);
    } else {
        ebb_json_number(json, "peak_load_bytes",
                        report->analyzed->trace.blocks.count
                            ? (int64_t)report->analyzed->trace.peak_load_bytes
                            : -1);
        ebb_json_array(json, "results");
        yajl_gen_array_close(json);
    }
    if (report->largest_batch)
        ebb_batches_json(report->largest_batch, json);
    ebb_diagnosis_json(report->profile, json);
    ebb_document_json(report->document, json);
    ebb_json_end(json);
}

static void put_place(yajl_gen json, const ebb_plan *plan, const ebb_place *place) {
    char *id = ebb_place_id(plan->cycle, place);
    ebb_json_object(json, NULL);
    ebb_json_text(json, "id", id);
    free(id);
    ebb_json_array(json, "extents");
    for (uint32_t i = 0; i < place->extent_count; i++) {
        const ebb_extent *extent = &plan->extents.at[place->first_extent + i];
        ebb_json_array(json, NULL);
        ebb_json_number(json, NULL, extent->offset_bytes);
        ebb_json_number(json, NULL, extent->size_bytes);
        yajl_gen_array_close(json);
    }
    yajl_gen_array_close(json);
    yajl_gen_map_close(json);
}

static const char *id_of(const ebb_cycle *cycle, uint32_t block) {
    return ebb_name(&cycle->names, cycle->blocks.at[block].label);
}

static void put_replays(yajl_gen json, const ebb_rebuilds *rebuilds) {
    const ebb_cycle *cycle = &rebuilds->cycle;
    EBB_VEC(ebb_keyed) uses = {0};
    for (uint32_t block = 0; block < cycle->blocks.count; block++)
        for (uint32_t i = 0; i < cycle->blocks.at[block].use_count; i++) {
            uint32_t op = cycle->uses.at[cycle->blocks.at[block].first_use + i];
            if (op < cycle->ops.count && rebuilds->op_origins.at[op].replay)
                EBB_PUSH(uses, {op, block});
        }
    ebb_sort_keyed(uses.at, uses.count);
    ebb_json_array(json, "replays");
    for (size_t next = 0; next < uses.count;) {
        uint64_t op = uses.at[next].key;
        ebb_json_object(json, NULL);
        ebb_json_number(json, "op", op);
        ebb_json_number(json, "repeats", rebuilds->op_origins.at[op].op);
        ebb_json_text(json, "name", ebb_name(&cycle->names, cycle->ops.at[op].name));
        ebb_json_number(json, "duration_ns", cycle->ops.at[op].duration_ns);
        ebb_json_array(json, "uses");
        for (; next < uses.count && uses.at[next].key == op; next++)
            ebb_json_text(json, NULL, id_of(cycle, uses.at[next].index));
        yajl_gen_array_close(json);
        yajl_gen_map_close(json);
    }
    yajl_gen_array_close(json);
    free(uses.at);
}

static void put_rebuilds(yajl_gen json, const ebb_rebuilds *rebuilds) {
    const ebb_cycle *cycle = &rebuilds->cycle;
    put_replays(json, rebuilds);
    ebb_json_array(json, "drops");
    for (uint32_t block = 0; block < cycle->blocks.count; block++) {
        if (!cycle->blocks.at[block].rebuilt_as)
            continue;
        ebb_json_object(json, NULL);
        ebb_json_text(json, "block", id_of(cycle, block));
        ebb_json_number(json, "after", ebb_dropped_ops(cycle, block).after);
        ebb_json_text(json, "rebuilt_as", id_of(cycle, cycle->blocks.at[block].rebuilt_as));
        yajl_gen_map_close(json);
    }
    yajl_gen_array_close(json);
    ebb_json_array(json, "scratch");
    for (uint32_t block = 0; block < cycle->blocks.count; block++) {
        if (!ebb_is_scratch(rebuilds, block))
            continue;
        ebb_json_object(json, NULL);
        ebb_json_text(json, "id", id_of(cycle, block));
        ebb_json_text(json, "for", id_of(cycle, rebuilds->block_origins.at[block]));
        yajl_gen_map_close(json);
    }
    yajl_gen_array_close(json);
}

static void put_part(yajl_gen json, const ebb_plan *plan) {
    const ebb_cycle *cycle = plan->cycle;
    ebb_json_number(json, "threads", EBB_MAX(cycle->usage.workers, 1));
    ebb_json_number(json, "turns", cycle->buffer_copies);
    ebb_json_array(json, "blocks");
    EBB_EACH (place, plan->places)
        put_place(json, plan, place);
    yajl_gen_array_close(json);
    ebb_json_array(json, "swaps");
    EBB_EACH (swap, plan->swaps) {
        ebb_json_object(json, NULL);
        ebb_json_text(json, "block", ebb_name(&cycle->names, cycle->blocks.at[swap->block].label));
        ebb_json_number(json, "out_after", swap->out_after);
        ebb_json_number(json, "out_by", swap->out_by);
        ebb_json_number(json, "in_after", swap->in_after);
        ebb_json_number(json, "in_by", swap->in_by);
        yajl_gen_map_close(json);
    }
    yajl_gen_array_close(json);
    if (plan->rebuilds)
        put_rebuilds(json, plan->rebuilds);
}

void ebb_plan_json(const ebb_report *report, FILE *file) {
    const ebb_plan *plan = &report->comparison->winner->plan;
    uint64_t page_bytes = plan->cycle->page_bytes;
    yajl_gen json = ebb_json_begin(file);
    put_context(json, report);
    put_figures(json, report, report->comparison->winner);
    const ebb_recorded_steps *recorded = &report->recorded;
    ebb_json_number(json, "recorded_steps", recorded->count ? (int64_t)recorded->count : -1);
    ebb_json_number(json, "recorded_steps_on_plan",
                    recorded->count ? (int64_t)recorded->on_plan : -1);
    ebb_json_number(json, "mean_step_ns",
                    recorded->count ? plan->step_ns + recorded->paging_ns : -1);
    ebb_json_number(json, "page_bytes", page_bytes ? (int64_t)page_bytes : -1);
    put_part(json, plan);
    ebb_json_array(json, "parts");
    EBB_EACH_PLAN (part, plan->next) {
        ebb_json_object(json, NULL);
        put_figures(json, report,
                    &(ebb_strategy_result){*part, .fits = true, .stall_bound_ns = -1});
        put_part(json, part);
        yajl_gen_map_close(json);
    }
    yajl_gen_array_close(json);
    ebb_json_end(json);
}
