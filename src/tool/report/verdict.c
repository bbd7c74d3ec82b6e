/* The opening sentences of a report (whether the job fits, and how). The cheapest
 * remedy comes first. */
#include "tool/allocators/torch_history_limits.h"
#include "tool/report/report.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MIN_SAVING_PERCENT = 5 }; /* a smaller saving is not worthwhile */

/* Why it is unknown what swapping would do, and the remedy; NULL if it is known, or not wanted. */
static const char *recording_needed(const ebb_report *report) {
    const ebb_analyzed_trace *analyzed = report->analyzed;
    const ebb_planner_config *config = report->config;
    const ebb_pool_change *failure = ebb_last_oom(&analyzed->trace.history);
    if ((config->swap && strcmp(config->swap, "none") == 0) ||
        (analyzed->oom_need_bytes &&
         failure->size_bytes > config->budgets_bytes[config->budget_count - 1]))
        return NULL;
    return ebb_needs_recording(analyzed)              ? "you record the job"
           : ebb_trace_missing_data(&analyzed->trace) ? "you record the job again"
                                                      : NULL;
}

static char *no_fit_message(const ebb_report *report) {
    const ebb_planner_config *config = report->config;
    const ebb_strategy_result *nearest = ebb_smallest_result(report->comparison);
    const char *why = ebb_why_no_swaps(report->analyzed);
    uint64_t lowest_bytes =
        (nearest ? nearest : report->comparison->results.at)->plan.footprint_bytes;
    bool limited =
        !why && (isfinite(config->max_slowdown) || config->host_budget_bytes < INT64_MAX);
    const char *kept =
        report->analyzed->scanned_bytes ? ", since some blocks " EBB_SCANNED_ADVICE : "";
    const char *caveat =
        report->comparison->timed_out ? " among the plans found within --time-limit"
        : nearest && lowest_bytes > nearest->plan.bound_bytes ? " among the plans found"
                                                              : "";
    if (why && report->analyzed->oom_need_bytes > lowest_bytes) {
        lowest_bytes = report->analyzed->oom_need_bytes;
        caveat = " just to get past the request that failed";
    }
    const char *gap = ebb_trace_missing_data(&report->analyzed->trace);
    if (recording_needed(report))
        return ebb_format("whether it fits in %s is unknown until %s; with nothing offloaded it "
                          "needs %" PRIu64 " bytes (%s)%s%s%s",
                          ebb_size_text(config->budgets_bytes[config->budget_count - 1]).text,
                          recording_needed(report), lowest_bytes, ebb_size_text(lowest_bytes).text,
                          report->analyzed->oom_need_bytes ? " or more" : "", gap ? ", and " : "",
                          gap ? why : "");
    return ebb_format("nothing fits in %s%s; the lowest possible budget is %" PRIu64
                      " bytes (%s)%s%s%s",
                      ebb_size_text(config->budgets_bytes[config->budget_count - 1]).text,
                      limited ? " within the other limits given" : "", lowest_bytes,
                      ebb_size_text(lowest_bytes).text, caveat,
                      why ? ", with nothing swapped because " : "", why ? why : kept);
}

const ebb_strategy_result *ebb_best_fitting_result(const ebb_comparison *comparison) {
    const ebb_strategy_result *best = comparison->winner;
    EBB_EACH (result, comparison->results)
        best = !best && result->fits ? result : best;
    return best;
}

static bool shows_too_little(const ebb_trace *trace) {
    return trace->origin.source == EBB_SOURCE_SNAPSHOT && ebb_is_history_short(trace);
}

char *ebb_verdict(const ebb_report *report) {
    const ebb_strategy_result *best = ebb_best_fitting_result(report->comparison);
    if (!best)
        return no_fit_message(report);
    const ebb_plan *plan = &best->plan;
    ebb_text budget = ebb_size_text(plan->budget_bytes);
    if (report->analyzed->oom_need_bytes)
        return ebb_format("The trace ends at the failure, so it cannot tell whether a whole step "
                          "fits%s%s: without swapping, it needs at least %s",
                          plan->budget_bytes ? " in " : "", plan->budget_bytes ? budget.text : "",
                          ebb_size_text(EBB_MAX(report->analyzed->oom_need_bytes,
                                                report->analyzed->trace.peak_load_bytes))
                              .text);
    if (shows_too_little(&report->analyzed->trace) && plan->budget_bytes)
        return ebb_format("The snapshot shows too little to tell whether the job fits in %s; what "
                          "it shows needs %s",
                          budget.text, ebb_size_text(plan->footprint_bytes).text);
    char cost[64] = "with nothing swapped";
    int64_t added_ns = ebb_added_ns(plan) + report->recorded.paging_ns;
    if (ebb_is_estimate(plan))
        snprintf(cost, sizeof cost, "with steps %.1f%% slower (an estimate)",
                 ebb_slowdown_percent(plan));
    else if (added_ns)
        snprintf(cost, sizeof cost, "with steps %.1f%% slower (simulated)",
                 ebb_percent((uint64_t)added_ns, (uint64_t)ebb_original_cycle(plan)->step_ns));
    else if (ebb_plan_evicts(plan))
        snprintf(cost, sizeof cost, "with no slowdown (simulated)");
    uint64_t peak_bytes = report->analyzed->trace.peak_load_bytes;
    const char *own = plan->budget_bytes ? "ebbtide's plan" : "ebbtide's smallest plan";
    return ebb_format("%s%s%s%s needs %s, %.1f%% of the peak load, %s",
                      plan->budget_bytes ? "Fits in " : "", plan->budget_bytes ? budget.text : "",
                      plan->budget_bytes ? ": " : "",
                      best->baseline   ? plan->place_name
                      : best->external ? plan->swap_name
                                       : own,
                      ebb_size_text(plan->footprint_bytes).text,
                      peak_bytes ? ebb_percent(plan->footprint_bytes, peak_bytes) : 100, cost);
}

void ebb_add_outcome(const ebb_report *report, ebb_lines *verdict) {
    char *text = ebb_verdict(report);
    bool no_fit = !ebb_best_fitting_result(report->comparison);
    ebb_add_line(verdict, "%c%s.", no_fit ? toupper(text[0]) : text[0], text + 1);
    free(text);
}

/* With a leak, a setting would only delay the failure. */
static bool leaks(const ebb_report *report) {
    return report->profile->diagnosis.cause == EBB_CAUSE_LEAK;
}

/* A program that fits as it is may do so only by emptying its cache, which stalls the GPU. */
const ebb_torch_setting *ebb_suggested_setting(const ebb_report *report) {
    const ebb_advice *advice = report->advice;
    const ebb_torch_setting *first = advice->settings.at, *smallest = first;
    if (leaks(report))
        return NULL;
    if (advice->best && advice->best != first)
        return advice->best;
    if (!first || (advice->limit_bytes && !(first->fits && first->flushes)))
        return NULL;
    EBB_EACH (setting, advice->settings)
        smallest = setting->reserved_bytes < smallest->reserved_bytes ? setting : smallest;
    if (advice->limit_bytes)
        return smallest != first && smallest->fits && !smallest->flushes ? smallest : NULL;
    uint64_t saved_bytes = first->reserved_bytes - smallest->reserved_bytes;
    return ebb_percent(saved_bytes, first->reserved_bytes) >= MIN_SAVING_PERCENT ? smallest : NULL;
}

/* A recording of split optimizer steps cannot show that the job fits without ebbtide. */
bool ebb_setting_is_enough(const ebb_report *report) {
    const ebb_advice *advice = report->advice;
    bool asked = report->config->budget_count == 1 && report->config->budgets_bytes[0];
    return advice->limit_bytes && advice->best && !leaks(report) &&
           !ebb_has_split_steps(&report->analyzed->trace) &&
           (ebb_suggested_setting(report) || (asked && !report->analyzed->oom_need_bytes));
}

static void add_setting(const ebb_report *report, ebb_document *document) {
    const ebb_advice *advice = report->advice;
    ebb_lines *verdict = &document->verdict;
    const ebb_torch_setting *first = advice->settings.at, *other = ebb_suggested_setting(report);
    ebb_text limit = ebb_size_text(advice->limit_bytes);
    const char *text = other && *other->text ? other->text : "the default";
    bool tighter =
        other && other == advice->best && other->min_capacity_bytes && first->min_capacity_bytes;
    if (!other)
        ebb_add_line(verdict, "Fits in %s as it is, %s (modelled).", limit.text,
                     first->flushes ? "though PyTorch must empty its cache to do so"
                                    : "under PyTorch's own allocator");
    else if (!advice->limit_bytes)
        ebb_add_line(
            verdict, "A setting helps: with %s, PyTorch %s %s, not %s (modelled).", text,
            tighter ? "needs" : "reserves",
            ebb_size_text(tighter ? other->min_capacity_bytes : other->reserved_bytes).text,
            ebb_size_text(tighter ? first->min_capacity_bytes : first->reserved_bytes).text);
    else
        ebb_add_line(verdict, "A setting is enough: with %s, PyTorch %s in %s%s (modelled).", text,
                     report->analyzed->oom_need_bytes ? "gets past the failure" : "fits",
                     limit.text,
                     first->fits               ? " without emptying its cache"
                     : other->fits_with_margin ? ""
                                               : ", with little to spare");
    if (tighter && !advice->limit_bytes && other->reserved_bytes >= first->min_capacity_bytes)
        ebb_add_line(
            &document->notes,
            "with no memory limit, that setting caches more than it needs, and reserves %s.",
            ebb_size_text(other->reserved_bytes).text);
}

/* Whatever is swapped out at the peak must cross the link both ways within one step. A snapshot has
 * only the host's times, and the GPU's step may be far longer. */
static void add_link_limit(const ebb_report *report, ebb_lines *verdict) {
    const ebb_analyzed_trace *analyzed = report->analyzed;
    const uint64_t *rates = report->config->link.bytes_per_s;
    if (!ebb_is_from_torch(analyzed->trace.origin.source) || analyzed->steps.step_ns <= 0 ||
        (!analyzed->trace.gpu.work.count && !ebb_is_profiled_host(&analyzed->trace)))
        return;
    double bytes = (double)analyzed->steps.step_ns / 1e9 /
                   (1 / (double)rates[EBB_OUT] + 1 / (double)rates[EBB_IN]);
    if (bytes < (double)analyzed->trace.peak_load_bytes * MIN_SAVING_PERCENT / 100)
        ebb_add_line(
            verdict,
            "Swapping is not worth it: the link (%s) can save only %s in a step this short.",
            report->link_origin, ebb_size_text((uint64_t)bytes).text);
}

/* A range of budgets leads with its lowest, which is seldom the one to choose. */
static void add_no_slowdown_size(const ebb_report *report, ebb_lines *verdict) {
    const ebb_strategy_result *winner = report->comparison->winner;
    uint64_t least_bytes = UINT64_MAX;
    EBB_EACH (result, report->comparison->results)
        if (!result->baseline && !result->external && result->fits && !ebb_added_ns(&result->plan))
            least_bytes = EBB_MIN(least_bytes, result->plan.footprint_bytes);
    if (winner && ebb_added_ns(&winner->plan) && least_bytes != UINT64_MAX)
        ebb_add_line(verdict, "With no slowdown, it fits in %s, %.1f%% of the peak load.",
                     ebb_size_text(least_bytes).text,
                     ebb_percent(least_bytes, report->analyzed->trace.peak_load_bytes));
}

static void add_swap_advice(const ebb_report *report, ebb_lines *verdict) {
    const ebb_planner_config *config = report->config;
    const ebb_strategy_result *winner = report->comparison->winner;
    uint64_t unswapped_bytes = UINT64_MAX;
    bool tried = false;
    EBB_EACH (result, report->comparison->results) {
        tried |= !result->external && strcmp(result->plan.swap_name, "none") != 0;
        if (!ebb_plan_evicts(&result->plan) && !result->baseline)
            unswapped_bytes = EBB_MIN(unswapped_bytes, result->plan.footprint_bytes);
    }
    if (ebb_why_no_swaps(report->analyzed))
        add_link_limit(report, verdict);
    if (!winner || winner->plan.rebuilds || !tried || config->budget_count > 1)
        return;
    const ebb_plan *plan = &winner->plan;
    uint64_t saved_bytes = unswapped_bytes - EBB_MIN(plan->footprint_bytes, unswapped_bytes);
    if (!plan->budget_bytes && ebb_percent(saved_bytes, unswapped_bytes) < MIN_SAVING_PERCENT)
        ebb_add_line(verdict,
                     "Swapping is not worth it within a slowdown of %g%%: it saves %s. Raise "
                     "--max-slowdown to save more.",
                     100 * config->max_slowdown,
                     saved_bytes ? ebb_size_text(saved_bytes).text : "nothing");
    else if (ebb_slowdown_percent(plan) > EBB_MAX_SENSIBLE_SLOWDOWN_PERCENT &&
             !ebb_simulated(report, EBB_CHECKPOINTING))
        ebb_add_line(verdict, "Swapping is not worth it at this size if you can change the script: "
                              "checkpointing or smaller batches are likely to cost less.");
}

void ebb_add_verdict(const ebb_report *report, ebb_document *document) {
    const ebb_diagnosis *d = &report->profile->diagnosis;
    ebb_lines *verdict = &document->verdict;
    bool enough = ebb_setting_is_enough(report), asked = report->config->budgets_bytes[0];
    bool explains =
        ebb_is_from_torch(report->analyzed->trace.origin.source) || d->cause == EBB_CAUSE_LEAK;
    bool cause_first = explains && (!asked || d->oom.change || leaks(report));
    bool fits = ebb_best_fitting_result(report->comparison) && !report->analyzed->oom_need_bytes;
    bool helps = !report->advice->limit_bytes && ebb_suggested_setting(report);
    if (enough)
        add_setting(report, document);
    if (cause_first)
        ebb_add_diagnosis(report->profile, verdict);
    if (helps && cause_first)
        add_setting(report, document);
    if (asked || !ebb_needs_recording(report->analyzed) || ebb_shows_strategies(report) ||
        (report->analyzed->oom_need_bytes && d->cause == EBB_CAUSE_LIVE))
        ebb_add_outcome(report, verdict);
    if (report->config->budget_count > 1 && fits)
        add_no_slowdown_size(report, verdict);
    if (helps && !cause_first)
        add_setting(report, document);
    if (!enough)
        add_swap_advice(report, verdict);
    if (explains && !cause_first)
        ebb_add_diagnosis(report->profile, verdict);
    if (enough || (asked && fits && d->cause != EBB_CAUSE_LEAK &&
                   !shows_too_little(&report->analyzed->trace)))
        document->tone = EBB_GOOD_NEWS;
    else if (asked && !fits)
        document->tone = EBB_BAD_NEWS;
}
