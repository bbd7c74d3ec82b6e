#include "tool/report/report.h"

#include "base/text.h"
#include "base/version.h"
#include "tool/report/alternatives_section.h"

#include <inttypes.h>
#include <string.h>

char *ebb_link_text(const ebb_report *report) {
    const ebb_link *link = &report->config->link;
    return ebb_format("%.2f GB/s out, %.2f GB/s in, %s latency (%s)",
                      (double)link->bytes_per_s[EBB_OUT] / 1e9,
                      (double)link->bytes_per_s[EBB_IN] / 1e9,
                      ebb_duration_text(link->latency_ns).text, report->link_origin);
}

bool ebb_shows_strategies(const ebb_report *report) {
    EBB_EACH (result, report->comparison->results)
        if (result->external)
            return true;
    return report->all || report->config->swap || report->config->place;
}

bool ebb_uses_torch(const ebb_trace *trace) {
    for (uint32_t i = 0; i < trace->names.starts.count; i++)
        if (ebb_has_prefix(ebb_name(&trace->names, i), "aten::"))
            return true;
    return ebb_is_from_torch(trace->origin.source);
}

static void add_headline(const ebb_report *report, ebb_facts *headline) {
    const ebb_strategy_result *best = ebb_best_fitting_result(report->comparison);
    const ebb_oom *failure = &report->profile->diagnosis.oom;
    if (failure->change) {
        ebb_add_fact(headline, "Failed request", "%s",
                     ebb_size_text(failure->change->size_bytes).text);
        if (failure->largest_free_bytes >= 0)
            ebb_add_fact(headline, "Largest free", "%s",
                         ebb_size_text((uint64_t)failure->largest_free_bytes).text);
    }
    if (!best || report->analyzed->oom_need_bytes || ebb_needs_recording(report->analyzed))
        return;
    const ebb_plan *plan = &best->plan;
    ebb_add_fact(headline, "Planned", "%s", ebb_size_text(plan->footprint_bytes).text);
    if (plan->budget_bytes)
        ebb_add_fact(headline, "Headroom", "%s",
                     ebb_size_text(plan->budget_bytes - plan->footprint_bytes).text);
    if (!ebb_plan_evicts(plan))
        return;
    ebb_add_fact(headline, "Slowdown", "%.1f%%", ebb_slowdown_percent(plan));
    if (plan->swaps.count && strcmp(report->link_origin, "assumed") == 0)
        ebb_add_fact(headline, "Assumed link", "%.3g GB/s",
                     (double)report->config->link.bytes_per_s[EBB_OUT] / 1e9);
}

void ebb_add_origin(const char *command, ebb_facts *facts) {
    ebb_add_fact(facts, "Version", "ebbtide " EBB_VERSION);
    ebb_add_fact(facts, "Command", "%s", command);
}

static void add_provenance(const ebb_report *report, const char *command, ebb_facts *facts) {
    const ebb_trace *trace = &report->analyzed->trace;
    const ebb_advice *advice = report->advice;
    int64_t reserved_bytes = report->profile->diagnosis.memory.most_reserved.reserved_bytes;
    ebb_add_origin(command, facts);
    ebb_add_fact(facts, "Trace hash", "%s", ebb_trace_hash(trace).text);
    ebb_add_fact(facts, "Seed", "%" PRIu64 "; %s", report->config->seed,
                 report->comparison->timed_out
                     ? "the time limit cut the search, so a rerun may differ"
                     : "a rerun gives the same plans");
    char *link = ebb_link_text(report);
    if (!ebb_why_no_swaps(report->analyzed))
        ebb_add_fact(facts, "Link", "%s", link);
    free(link);
    if (advice->settings.count && reserved_bytes >= 0)
        ebb_add_fact(facts, "Allocator",
                     "modelled with no limit, PyTorch reserves %s; the trace recorded %s",
                     ebb_size_text(advice->settings.at->reserved_bytes).text,
                     ebb_size_text((uint64_t)reserved_bytes).text);
    if (ebb_is_recording(trace->origin.source))
        ebb_add_fact(facts, "Lost events", "%" PRIu64, trace->origin.lost_events);
    if (ebb_is_timed(trace))
        ebb_add_fact(facts, "Times", "%s%s",
                     trace->gpu.corrected_ns.count
                         ? "the GPU's, without the recorder's overhead"
                         : "as recorded, the recorder's overhead included",
                     ebb_why_no_swaps(report->analyzed)
                         ? ""
                         : "; a plan's are simulated, and 'ebbtide run' prints the measured ones");
}

void ebb_report_document(const ebb_report *report, const char *command, ebb_document *document) {
    ebb_add_strategy_tables(report, &document->tables);
    ebb_add_swap_tables(report, &document->tables);
    ebb_add_rebuild_tables(report, &document->tables);
    if (report->analyzed->oom_need_bytes && ebb_shows_strategies(report))
        ebb_add_line(&document->notes,
                     "the strategies' footprints leave out the request that failed.");
    ebb_add_plan_notes(report, &document->notes);
    ebb_add_profile_sections(report->profile, document);
    add_headline(report, &document->headline);
    ebb_add_verdict(report, document);
    ebb_add_alternatives(report, document);
    ebb_source source = report->analyzed->trace.origin.source;
    if (ebb_is_from_torch(source) || ebb_is_recording(source) ||
        report->profile->diagnosis.cause == EBB_CAUSE_LEAK)
        ebb_add_peak_summary(&document->tables, &document->verdict);
    ebb_add_remedies(report, &document->remedies);
    ebb_add_ranks_section(report->job, report->comparison, document);
    add_provenance(report, command, &document->provenance);
    if (!ebb_why_no_swaps(report->analyzed) && report->config->budget_count == 1)
        ebb_add_line(&document->missing,
                     "The slowdown at other budgets: add --budget 40%%:100%%:5%%.");
}

void ebb_timings_document(const ebb_report *report, const char *command, ebb_document *document) {
    ebb_add_diagnosis(report->profile, &document->verdict);
    ebb_add_ranks_section(report->job, NULL, document);
    ebb_add_profile_sections(report->profile, document);
    ebb_add_origin(command, &document->provenance);
}
