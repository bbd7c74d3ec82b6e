#include "tool/report/profile/gpu_profile.h"

#include <inttypes.h>
#include <string.h>

static void count_usage(ebb_gpu_profile *p) {
    EBB_EACH (usage, p->trace->gpu.usage) {
        p->pool_bytes = EBB_MAX(p->pool_bytes, (int64_t)usage->pool_bytes);
        p->driver_bytes = EBB_MAX(p->driver_bytes, (int64_t)usage->driver_bytes);
        if (usage->used_bytes && usage->used_bytes >= usage->pool_bytes)
            p->outside_bytes =
                EBB_MAX(p->outside_bytes, (int64_t)(usage->used_bytes - usage->pool_bytes));
    }
}

void ebb_gpu_profile_make(const ebb_trace *trace, size_t rows, ebb_gpu_profile *profile) {
    const ebb_gpu_trace *gpu = &trace->gpu;
    ebb_gpu_profile p = {trace, .pool_bytes = -1, .driver_bytes = -1, .outside_bytes = -1};
    EBB_EACH (work, gpu->work) {
        uint64_t took_ns = (uint64_t)(work->end_ns - work->start_ns);
        ebb_totals_add(&p.work[work->kind], work->name, took_ns, work->size_bytes);
        ebb_totals_add(&p.streams, work->stream, took_ns, 0);
    }
    EBB_EACH (range, gpu->ranges)
        ebb_totals_add(&p.ranges, range->name, (uint64_t)(range->end_ns - range->begin_ns), 0);
    EBB_EACH (block, trace->blocks)
        if (block->site != EBB_NONE && ebb_is_live_at_peak(trace, block))
            ebb_totals_add(&p.sites, block->site, block->size_bytes, block->size_bytes);
    EBB_EACH (row, p.work[EBB_WORK_KERNEL].rows)
        if (strcasestr(ebb_name(&trace->names, (uint32_t)row->key), "nccl")) {
            p.collectives.count += row->count;
            p.collectives.total += EBB_MIN(row->total, INT64_MAX - p.collectives.total);
        }
    for (size_t kind = 0; kind < EBB_WORK_KINDS; kind++)
        ebb_totals_keep_top(&p.work[kind], rows);
    ebb_totals_keep_top(&p.streams, rows);
    ebb_totals_keep_top(&p.ranges, rows);
    ebb_totals_keep_top(&p.sites, rows);
    count_usage(&p);
    p.kernel_count =
        gpu->work.count || gpu->complete ? (int64_t)p.work[EBB_WORK_KERNEL].all.count : -1;
    *profile = p;
}

void ebb_gpu_profile_free(ebb_gpu_profile *profile) {
    for (size_t kind = 0; kind < EBB_WORK_KINDS; kind++)
        free(profile->work[kind].rows.at);
    free(profile->streams.rows.at);
    free(profile->ranges.rows.at);
    free(profile->sites.rows.at);
}

static const char *name_of(const ebb_gpu_profile *p, uint64_t name) {
    return ebb_name(&p->trace->names, (uint32_t)name);
}

static ebb_text size_or_unknown(int64_t bytes) {
    return bytes < 0 ? (ebb_text){"unknown"} : ebb_size_text((uint64_t)bytes);
}

void ebb_add_gpu_facts(const ebb_gpu_profile *profile, ebb_facts *facts) {
    const ebb_gpu_trace *gpu = &profile->trace->gpu;
    const ebb_origin *origin = &profile->trace->origin;
    const ebb_link *link = &origin->link;
    const ebb_totals *work = profile->work;
    if (!ebb_has_gpu_data(origin->source))
        return;
    const char *name = name_of(profile, gpu->name);
    if (ebb_is_profiled_host(profile->trace)) {
        ebb_add_fact(facts, "Device", "%s", name);
        return;
    }
    ebb_add_fact(facts, "Device", "%" PRIu32 "%s%s", gpu->ordinal, *name ? ", " : "", name);
    if (profile->kernel_count >= 0)
        ebb_add_fact(
            facts, "Kernels",
            "%" PRId64 ", taking %s; %" PRIu64 " copies and %" PRIu64 " memsets; streams: %" PRIu64,
            profile->kernel_count, ebb_duration_text((int64_t)work[EBB_WORK_KERNEL].all.total).text,
            work[EBB_WORK_COPY].all.count, work[EBB_WORK_SET].all.count, profile->streams.all.key);
    if (profile->collectives.count)
        ebb_add_fact(facts, "NCCL", "%" PRIu64 " of the kernels, taking %s",
                     profile->collectives.count,
                     ebb_duration_text((int64_t)profile->collectives.total).text);
    if (origin->source != EBB_SOURCE_CUDA)
        return;
    ebb_add_fact(facts, "Page size", "%s", ebb_size_text(origin->page_bytes).text);
    if (profile->pool_bytes >= 0)
        ebb_add_fact(
            facts, "Outside",
            "%s in use outside the allocator; the program took %s of it directly from the driver",
            size_or_unknown(profile->outside_bytes).text,
            size_or_unknown(profile->driver_bytes).text);
    if (link->bytes_per_s[EBB_OUT])
        ebb_add_fact(facts, "Link", "%s", ebb_describe_link(link).text);
    EBB_EACH (note, gpu->notes)
        ebb_add_fact(facts, note->is_gap ? "Missing data" : "Noted", "%s",
                     name_of(profile, note->text));
}

static void put_table(const ebb_gpu_profile *p, const char *key, const ebb_totals *t,
                      yajl_gen json) {
    ebb_json_array(json, key);
    EBB_EACH (row, t->rows) {
        ebb_json_object(json, NULL);
        if (t == &p->streams)
            ebb_json_number(json, "id", row->key);
        else
            ebb_json_text(json, "name", name_of(p, row->key));
        ebb_json_number(json, "count", row->count);
        if (t != &p->sites)
            ebb_json_number(json, "total_ns", row->total);
        if (t->all.bytes)
            ebb_json_number(json, "total_bytes", row->bytes);
        yajl_gen_map_close(json);
    }
    yajl_gen_array_close(json);
}

static void put_notes(const ebb_gpu_profile *p, const char *key, bool gaps, yajl_gen json) {
    ebb_json_array(json, key);
    EBB_EACH (note, p->trace->gpu.notes)
        if (note->is_gap == gaps)
            ebb_json_text(json, NULL, name_of(p, note->text));
    yajl_gen_array_close(json);
}

void ebb_gpu_json(const ebb_gpu_profile *profile, yajl_gen json) {
    const ebb_trace *trace = profile->trace;
    const ebb_totals *work = profile->work;
    bool counted = profile->kernel_count >= 0;
    if (!ebb_has_gpu_data(trace->origin.source)) {
        ebb_json_text(json, "gpu", NULL);
        return;
    }
    ebb_json_object(json, "gpu");
    ebb_json_number(json, "device", ebb_is_profiled_host(trace) ? -1 : (int64_t)trace->gpu.ordinal);
    ebb_json_text(json, "name", name_of(profile, trace->gpu.name));
    ebb_json_number(json, "page_bytes", trace->origin.page_bytes);
    ebb_json_number(json, "outside_bytes", profile->outside_bytes);
    ebb_json_number(json, "driver_bytes", profile->driver_bytes);
    ebb_json_link(json, &trace->origin.link, "measured");
    ebb_json_flag(json, "complete", trace->gpu.complete);
    put_notes(profile, "gaps", true, json);
    put_notes(profile, "notes", false, json);
    ebb_json_number(json, "kernel_ns", counted ? (int64_t)work[EBB_WORK_KERNEL].all.total : -1);
    ebb_json_number(json, "nccl_kernels", counted ? (int64_t)profile->collectives.count : -1);
    ebb_json_number(json, "stream_count", counted ? (int64_t)profile->streams.all.key : -1);
    put_table(profile, "top_kernels", &work[EBB_WORK_KERNEL], json);
    put_table(profile, "copies", &work[EBB_WORK_COPY], json);
    put_table(profile, "sets", &work[EBB_WORK_SET], json);
    put_table(profile, "streams", &profile->streams, json);
    put_table(profile, "ranges", &profile->ranges, json);
    put_table(profile, "peak_sites", &profile->sites, json);
    yajl_gen_map_close(json);
}
