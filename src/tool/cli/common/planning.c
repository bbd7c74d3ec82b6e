#include "tool/cli/common/planning.h"

#include <math.h>

enum { MAX_BUDGETS = 200 };

static ebb_status list_budgets(ebb_planning *p, ebb_error *err) {
    double bytes[3] = {0};
    for (size_t i = 0; i < p->budget_parts; i++)
        bytes[i] = (double)p->budget[i].bytes +
                   p->budget[i].fraction * (double)p->analyzed.trace.peak_load_bytes;
    double steps = p->budget_parts == 3 ? floor((bytes[1] - bytes[0]) / bytes[2] + 1e-9) : 0;
    if (p->budget_parts == 3 && p->config.winner_only)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "--budget: a plan has one budget; 'report' takes a range");
    if (!(steps >= 0 && steps < MAX_BUDGETS))
        return ebb_fail(err, EBB_BAD_INPUT,
                        "--budget: a range must go from low to high, in at most %d steps",
                        MAX_BUDGETS);
    for (int i = 0; i <= (int)steps; i++) { /* a budget of 0 would mean none */
        double budget_bytes = fmin(bytes[0] + i * bytes[2] + 1e-3, 0x1p62);
        EBB_PUSH(p->budgets_bytes, p->budget_parts ? (uint64_t)fmax(budget_bytes, 1) : 0);
    }
    p->config.budgets_bytes = p->budgets_bytes.at;
    p->config.budget_count = p->budgets_bytes.count;
    if (!p->slowdown_given)
        p->config.max_slowdown = p->budget_parts ? INFINITY : 0.01;
    return EBB_OK;
}

ebb_status ebb_planning_prepare(ebb_planning *p, ebb_error *err) {
    const ebb_trace *trace = &p->analyzed.trace;
    p->report = (ebb_report){trace->title, &p->analyzed, &p->config, &p->comparison,
                             .link_origin = "given"};
    if (ebb_trace_ends_in_failure(trace))
        return ebb_fail(
            err, EBB_BAD_INPUT,
            "%s ran out of memory partway through a step, so record it again before planning: %s",
            trace->title, ebb_budget_failure_text(&trace->failure).message);
    if (!trace->blocks.count && trace->origin.source == EBB_SOURCE_PROFILE &&
        trace->gpu.notes.count)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "%s has timings but no allocations, so there is nothing to plan ('ebbtide "
                        "info' shows the timings): %s",
                        trace->title, ebb_name(&trace->names, trace->gpu.notes.at->text));
    if (!trace->blocks.count)
        return ebb_fail(err, EBB_BAD_INPUT, "%s holds no allocations on a GPU", trace->title);
    EBB_TRY(list_budgets(p, err));
    const char *factor = getenv("EBBTIDE_DEADLINE_FACTOR");
    if (factor && *factor)
        p->config.deadline_factor = ebb_parse_count_option("EBBTIDE_DEADLINE_FACTOR", factor);
    ebb_link *link = &p->config.link;
    if (!link->bytes_per_s[EBB_OUT]) {
        *link = p->analyzed.trace.origin.link;
        p->report.link_origin = link->bytes_per_s[EBB_OUT] ? "measured" : "assumed";
    }
    if (!link->bytes_per_s[EBB_OUT])
        EBB_TRY(ebb_parse_link("pcie4", link, err));
    ebb_rank_set_divide_host(&p->job, trace, &p->config);
    p->report.job = &p->job;
    ebb_analyzed_trace_init(&p->analyzed);
    if (ebb_pauses_leave_no_step(trace, &p->analyzed.steps))
        return ebb_fail(err, EBB_BAD_INPUT, "%s: " EBB_NO_WHOLE_STEP_TEXT, trace->title);
    if (!p->recompute_given) {
        p->config.runnable_only = true;
        p->config.recompute =
            !p->config.swap && p->analyzed.cycle.has_recipes && !ebb_why_no_rebuilds(&p->analyzed);
    }
    return EBB_OK;
}

ebb_status ebb_planning_compare(ebb_planning *p, ebb_error *err) {
    EBB_TRY(ebb_planning_prepare(p, err));
    EBB_EACH (external, p->external)
        EBB_TRY(ebb_external_plan_read(external, &p->analyzed, err));
    if (!p->external.count)
        EBB_TRY(ebb_rank_set_plan(&p->job, &p->analyzed, &p->config, &p->comparison, err));
    else if (!p->config.winner_only)
        EBB_TRY(ebb_compare_strategies(&p->analyzed, &p->config, &p->comparison, err));
    p->report.input = p->analyzed.trace.title;
    EBB_EACH (external, p->external)
        ebb_external_plan_score(external, &p->analyzed, &p->config, &p->comparison);
    return EBB_OK;
}

ebb_status ebb_planning_run(ebb_planning *p, ebb_error *err) {
    EBB_TRY(ebb_read_ranks(&p->common, &p->job, &p->analyzed.trace, NULL, err));
    return ebb_planning_compare(p, err);
}

ebb_status ebb_planning_fail_no_fit(const ebb_planning *p, ebb_error *err) {
    char *verdict = ebb_verdict(&p->report);
    char *worst = ebb_worst_rank_name(&p->job);
    ebb_error_set(err, "%s%s%s", worst ? worst : "", worst ? ": " : "", verdict);
    free(worst);
    free(verdict);
    return EBB_NO_FIT;
}

void ebb_planning_free(ebb_planning *p) {
    ebb_comparison_free(&p->comparison);
    ebb_analyzed_trace_free(&p->analyzed);
    ebb_rank_set_free(&p->job);
    EBB_EACH (word, p->given_args)
        free(*word);
    EBB_EACH (external, p->external)
        ebb_plan_free(&external->plan);
    free(p->external.at);
    free(p->given_args.at);
    free(p->budgets_bytes.at);
}
