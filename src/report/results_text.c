/* The comparison and the plan, for people: the verdict, then the figures, then what to type. */
#include "report/report.h"

#include <inttypes.h>
#include <math.h>

static bool is_timed(const ebb_report *report) {
    return report->study->cycle.source != EBB_SOURCE_BUFFERS && report->study->cycle.step_ns > 0;
}

static double slowdown_percent(const ebb_plan *plan) {
    return plan->cycle->step_ns ? 100.0 * (double)plan->stall_ns / (double)plan->cycle->step_ns : 0;
}

static double peak_percent(const ebb_report *report, uint64_t bytes) {
    uint64_t peak_bytes = report->study->trace.peak_load_bytes;
    return peak_bytes ? 100.0 * (double)bytes / (double)peak_bytes : 100;
}

static double above_percent(const ebb_plan *plan) {
    double bound_bytes = (double)plan->bound_bytes;
    return bound_bytes > 0 ? 100 * ((double)plan->footprint_bytes / bound_bytes - 1) : 0;
}

static char *refusal(const ebb_report *report) {
    const ebb_request *request = report->request;
    const ebb_result *nearest = ebb_smallest_result(report->comparison);
    const char *why = ebb_why_no_swaps(report->study);
    uint64_t lowest_bytes =
        (nearest ? nearest : report->comparison->results.at)->plan.footprint_bytes;
    bool limited =
        !why && (isfinite(request->max_slowdown) || request->host_budget_bytes < INT64_MAX);
    const char *kept = report->study->kept_bytes ? ", since some blocks " EBB_SCANNED_ADVICE : "";
    const char *caveat = report->comparison->timed_out ? " of the plans found within --time-limit"
                         : nearest && lowest_bytes > nearest->plan.bound_bytes
                             ? " of the plans found"
                             : "";
    return ebb_format("nothing fits in %s%s; the lowest possible budget is %" PRIu64
                      " bytes (%s)%s%s%s",
                      ebb_size_text(request->budgets_bytes[request->budget_count - 1]).text,
                      limited ? " within the other limits given" : "", lowest_bytes,
                      ebb_size_text(lowest_bytes).text, caveat,
                      why ? ", with nothing swapped because " : "", why ? why : kept);
}

char *ebb_verdict(const ebb_report *report) {
    const ebb_result *best = report->comparison->winner;
    EBB_EACH (result, report->comparison->results)
        best = !best && result->fits ? result : best;
    if (!best)
        return refusal(report);
    const ebb_plan *plan = &best->plan;
    char cost[64] = "with nothing swapped";
    if (plan->swaps.count && plan->stall_ns)
        snprintf(cost, sizeof cost, "with steps %.1f%% slower (simulated)", slowdown_percent(plan));
    else if (plan->swaps.count)
        snprintf(cost, sizeof cost, "with no slowdown (simulated)");
    return ebb_format(
        "%s%s%s%s + %s needs %s, %.1f%% of the peak load, %s", plan->budget_bytes ? "Fits in " : "",
        plan->budget_bytes ? ebb_size_text(plan->budget_bytes).text : "Smallest", ": ",
        plan->swap_name, plan->place_name, ebb_size_text(plan->footprint_bytes).text,
        peak_percent(report, plan->footprint_bytes), cost);
}

static void print_heading(const ebb_report *report, FILE *file) {
    const ebb_study *study = report->study;
    const ebb_link *link = &report->request->link;
    char *verdict = ebb_verdict(report);
    ebb_print_line(file, "%s%s.", verdict[0] == 'n' ? "N" : "", verdict + (verdict[0] == 'n'));
    fputc('\n', file);
    free(verdict);
    ebb_print_line(file, "Trace      %s: peak load %s%s%s", report->input,
                   ebb_size_text(study->trace.peak_load_bytes).text,
                   is_timed(report) ? ", step " : "",
                   is_timed(report) ? ebb_duration_text(study->cycle.step_ns).text : "");
    if (!ebb_why_no_swaps(study))
        fprintf(file, "Link       %.2f GB/s out, %.2f GB/s in, %s latency (%s)\n",
                (double)link->bytes_per_s[EBB_OUT] / 1e9, (double)link->bytes_per_s[EBB_IN] / 1e9,
                ebb_duration_text(link->latency_ns).text, report->link_origin);
}

static void print_ending(const ebb_report *report, FILE *file) {
    if (ebb_why_no_swaps(report->study))
        ebb_print_line(file, "Note: placement only, because %s.", ebb_why_no_swaps(report->study));
    else if (report->study->kept_bytes)
        fprintf(file, "Note: blocks of %s in all stay, because they " EBB_SCANNED_ADVICE ".\n",
                ebb_size_text(report->study->kept_bytes).text);
    if (report->comparison->winner && ebb_plan_swaps_scanned(&report->comparison->winner->plan))
        fputs(
            "Note: the plan swaps scanned blocks, so it must pass 'ebbtide run --validate' once.\n",
            file);
    if (report->comparison->timed_out)
        fputs("Note: the time limit cut the search short; --time-limit allows more.\n", file);
    ebb_print_notes(report->study, file);
    if (report->next_command)
        ebb_print_line(file, "Next: %s", report->next_command);
}

static void print_row(const ebb_report *report, const ebb_result *result, FILE *file) {
    const ebb_plan *plan = &result->plan;
    fputs(result == report->comparison->winner ? "* " : "  ", file);
    if (report->request->budget_count > 1)
        fprintf(file, "%10s  ", ebb_size_text(plan->budget_bytes).text);
    fprintf(file, "%-6s %-20s %10s %7.1f%% %10s %6.1f%%", plan->swap_name, plan->place_name,
            ebb_size_text(plan->footprint_bytes).text, peak_percent(report, plan->footprint_bytes),
            ebb_size_text(plan->bound_bytes).text, above_percent(plan));
    if (!ebb_why_no_swaps(report->study))
        fprintf(file, " %10s %8.1f%% %10s", ebb_duration_text(plan->step_ns).text,
                slowdown_percent(plan), ebb_size_text(plan->moved_bytes).text);
    fprintf(file, "%s\n", !result->fits ? "  over budget" : result->baseline ? "  baseline" : "");
}

void ebb_comparison_text(const ebb_report *report, FILE *file) {
    bool curve = report->request->budget_count > 1;
    print_heading(report, file);
    fprintf(file, "\n  %s%-6s %-20s %10s %8s %10s %7s", curve ? "    budget  " : "", "swap",
            "place", "footprint", "of peak", "bound", "above");
    if (!ebb_why_no_swaps(report->study))
        fprintf(file, " %10s %9s %10s", "step", "slowdown", "moved");
    fputc('\n', file);
    const ebb_result *shown = NULL;
    EBB_EACH (result, report->comparison->results)
        if (!curve || !shown || shown->plan.budget_bytes != result->plan.budget_bytes) {
            if (curve && result->baseline && ebb_smallest_result(report->comparison))
                continue;
            print_row(report, shown = result, file);
        }
    fputs(curve ? "\nEach row is the best at its budget; --json lists every strategy.\n" : "\n",
          file);
    print_ending(report, file);
}

void ebb_plan_text(const ebb_report *report, FILE *file) {
    const ebb_plan *plan = &report->comparison->winner->plan;
    int64_t stall_bound_ns = report->comparison->winner->stall_bound_ns;
    print_heading(report, file);
    fprintf(file, "Footprint  %s (%" PRIu64 " bytes), for a load of %s\n",
            ebb_size_text(plan->footprint_bytes).text, plan->footprint_bytes,
            ebb_size_text(plan->load_bytes).text);
    fprintf(file, "Bound      %s: no %s is smaller, and this is %.2f%% above\n",
            ebb_size_text(plan->bound_bytes).text, plan->swaps.count ? "plan as fast" : "placement",
            above_percent(plan));
    if (plan->swaps.count) {
        fprintf(file, "Step       %s, of which %s is stalls (simulated)\n",
                ebb_duration_text(plan->step_ns).text, ebb_duration_text(plan->stall_ns).text);
        if (plan->stall_ns && stall_bound_ns > 0)
            fprintf(file, "           no plan within the budget stalls for less than %s\n",
                    ebb_duration_text(stall_bound_ns).text);
        fprintf(file, "Swaps      %zu, moving %s each way; at most %s in slow memory\n",
                plan->swaps.count, ebb_size_text(plan->moved_bytes / 2).text,
                ebb_size_text(plan->host_bytes).text);
    }
    print_ending(report, file);
}
