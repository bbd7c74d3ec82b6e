/* The terminal output of `ebbtide report` and `ebbtide plan`: the verdict, the figures, then the
 * next command. */
#include "tool/report/batch_section.h"
#include "tool/report/output/terminal.h"
#include "tool/report/report.h"

#include <inttypes.h>
#include <string.h>

enum { SCREEN_LINES = 24, TIME_ROWS = 5, RANK_ROWS = 8, MIN_SITE_ROWS = 3, MAX_SITE_ROWS = 5 };

static void print_heading(const ebb_report *report, const ebb_lines *verdict, FILE *file) {
    const ebb_analyzed_trace *analyzed = report->analyzed;
    int64_t step_ns = ebb_step_time_ns(analyzed);
    if (step_ns < 0 && ebb_is_timed(&analyzed->trace) && !ebb_why_no_swaps(analyzed))
        step_ns = analyzed->cycle.step_ns; /* the whole trace is planned as one step */
    bool timed = step_ns > 0;
    ebb_print_lines(verdict, "", file);
    fputc('\n', file);
    ebb_print_line(file, "Trace      %s: peak load %s%s%s", report->input,
                   ebb_size_text(analyzed->trace.peak_load_bytes).text, timed ? ", step " : "",
                   timed ? ebb_duration_text(step_ns).text : "");
    char *link = ebb_link_text(report);
    if (!ebb_why_no_swaps(analyzed))
        fprintf(file, "Link       %s\n", link);
    free(link);
}

static void print_ending(const ebb_lines *notes, const char *next, FILE *file) {
    ebb_print_lines(notes, "Note: ", file);
    if (next)
        ebb_print_line(file, "Next: %s", next);
}

/* One table fits on a screen. A budget curve or a --with plan was asked for, so it wins over the
 * difference. */
static bool leads_with_difference(const ebb_report *report) {
    EBB_EACH (result, report->comparison->results)
        if (result->external)
            return false;
    return report->config->budget_count == 1 &&
           ebb_table_find(&report->document->tables, "difference");
}

/* The summary gets the screen lines that the rest of the text leaves free. */
static void print_difference_summary(const ebb_report *report, FILE *file) {
    enum { HEADING_LINES = 2, TITLE_LINES = 3, HINT_LINES = 2 };
    const ebb_document *document = report->document;
    size_t lines = document->verdict.count + HEADING_LINES + !ebb_why_no_swaps(report->analyzed) +
                   TITLE_LINES + HINT_LINES + document->notes.count + (document->next != NULL);
    ebb_table_list summary = {0};
    ebb_add_difference_summary(&document->tables, lines < SCREEN_LINES ? SCREEN_LINES - lines : 1,
                               &summary);
    ebb_print_table(summary.at, true, SIZE_MAX, file);
    ebb_table_list_free(&summary);
}

static void print_remedies(const ebb_lines *remedies, FILE *file) {
    if (remedies->count)
        fputs("\nWhat to try, in order\n", file);
    for (size_t i = 0; i < remedies->count; i++)
        ebb_print_line(file, "  %zu. %s", i + 1, remedies->at[i]);
}

/* It gets the room that the rest of the text leaves. */
static void print_sites(const ebb_report *report, FILE *file) {
    enum { OTHER_LINES = 10, TITLE_LINES = 3 }; /* headings, blank lines and the hint */
    const ebb_document *document = report->document;
    const ebb_table *sites = ebb_main_sites(&document->tables);
    if (!sites)
        return;
    size_t lines = document->verdict.count + document->remedies.count + document->notes.count +
                   !ebb_why_no_swaps(report->analyzed) + OTHER_LINES;
    const ebb_table *alternatives = ebb_table_find(&document->tables, "alternatives");
    lines += alternatives ? TITLE_LINES + ebb_table_rows(alternatives) : 0;
    size_t rows = lines + MIN_SITE_ROWS < SCREEN_LINES ? SCREEN_LINES - lines : MIN_SITE_ROWS;
    ebb_table top = *sites;
    top.cells.count = EBB_MIN(top.cells.count, EBB_MIN(rows, MAX_SITE_ROWS) * top.width);
    ebb_print_table(&top, true, SIZE_MAX, file);
}

static void print_first_screen(const ebb_report *report, FILE *file) {
    const ebb_table_list *tables = &report->document->tables;
    bool curve = report->config->budget_count > 1, strategies = ebb_shows_strategies(report);
    if (curve || strategies)
        ebb_print_table(ebb_table_find(tables, curve ? "curve" : "strategies"), false, SIZE_MAX,
                        file);
    else
        print_sites(report, file);
    ebb_print_table(ebb_table_find(tables, "alternatives"), true, SIZE_MAX, file);
    ebb_print_table(ebb_table_find(tables, "methods"), true, SIZE_MAX, file);
    ebb_print_table(ebb_table_find(tables, "ranks"), false, RANK_ROWS, file);
    print_remedies(&report->document->remedies, file);
    fputs(curve || strategies
              ? "\n'swap' chooses what to offload and prefetch, and 'place' the addresses. Add "
                "--all for more.\n"
              : "\nAdd --all for every table and strategy, or -o report.html for figures.\n",
          file);
}

void ebb_report_text(const ebb_report *report, FILE *file) {
    const ebb_document *document = report->document;
    if (report->largest_batch) {
        ebb_batches_text(report, file);
        return;
    }
    if (!report->comparison) {
        ebb_print_profile(document, report->all ? SIZE_MAX : TIME_ROWS, file);
        if (document->next)
            print_ending(&(ebb_lines){0}, document->next, file);
        return;
    }
    print_heading(report, &document->verdict, file);
    if (report->all) {
        print_remedies(&document->remedies, file);
        EBB_EACH (table, document->tables)
            if (strcmp(table->name, "strategies") != 0)
                ebb_print_table(table, true, SIZE_MAX, file);
        ebb_print_missing(document, file);
        fputc('\n', file);
        ebb_print_facts(&document->provenance, file);
        fputc('\n', file);
    } else if (leads_with_difference(report)) {
        print_difference_summary(report, file);
        fputs("\nAdd --all for every strategy and table, and for what this input cannot tell.\n",
              file);
    } else {
        print_first_screen(report, file);
    }
    print_ending(&document->notes, document->next, file);
}

static void print_rebuilds(const ebb_strategy_result *result, FILE *file) {
    const ebb_plan *plan = &result->plan;
    size_t dropped = 0;
    EBB_EACH (block, plan->cycle->blocks)
        dropped += block->rebuilt;
    fprintf(file, "Step       %s, of which %s is recomputation and %s is stalls (simulated)\n",
            ebb_duration_text(plan->step_ns).text, ebb_duration_text(ebb_recompute_ns(plan)).text,
            ebb_duration_text(plan->stall_ns).text);
    if (result->added_bound_ns > 0)
        fprintf(file, "           no plan within the budget adds less than %s\n",
                ebb_duration_text(result->added_bound_ns).text);
    fprintf(file, "Rebuilds   %zu, of %s a step, by replaying %zu ops\n", dropped,
            ebb_size_text(ebb_recomputed_bytes(plan)).text,
            plan->cycle->ops.count - plan->rebuilds->original->ops.count);
}

static void print_recorded_steps(const ebb_recorded_steps *steps, FILE *file) {
    if (!steps->count)
        return;
    fprintf(file, "On plan    %" PRIu64 " of the %" PRIu64 " recorded steps after the first",
            steps->on_plan, steps->count);
    if (steps->paging_ns)
        fprintf(file, "; paging adds %s to the mean step",
                ebb_duration_text(steps->paging_ns).text);
    fputs(" (simulated)\n", file);
}

void ebb_plan_text(const ebb_report *report, FILE *file) {
    const ebb_plan *plan = &report->comparison->winner->plan;
    int64_t stall_bound_ns = report->comparison->winner->stall_bound_ns;
    ebb_document document = {0};
    ebb_add_outcome(report, &document.verdict);
    ebb_add_ranks_section(report->job, report->comparison, &document);
    ebb_add_plan_notes(report, &document.notes);
    ebb_add_trace_notes(report->analyzed, &document.notes);
    print_heading(report, &document.verdict, file);
    fprintf(file, "Strategy   --swap %s --place %s%s\n", plan->swap_name, plan->place_name,
            plan->rebuilds ? " --recompute search" : "");
    fprintf(file, "Footprint  %s (%" PRIu64 " bytes), holding at most %s of live data\n",
            ebb_size_text(plan->footprint_bytes).text, plan->footprint_bytes,
            ebb_size_text(plan->load_bytes).text);
    fprintf(file, "Bound      %s: no %s can be smaller; this one is %.2f%% larger\n",
            ebb_size_text(plan->bound_bytes).text,
            ebb_plan_evicts(plan) ? "equally fast plan" : "placement",
            ebb_percent(plan->footprint_bytes - EBB_MIN(plan->bound_bytes, plan->footprint_bytes),
                        plan->bound_bytes));
    if (plan->rebuilds) {
        print_rebuilds(report->comparison->winner, file);
    } else if (plan->swaps.count) {
        fprintf(file, "Step       %s, of which %s is stalls %s (simulated)\n",
                ebb_duration_text(plan->step_ns).text, ebb_duration_text(plan->stall_ns).text,
                ebb_shares_copies(plan->cycle) ? "for copies and their system calls"
                                               : "waiting for copies");
        if (plan->stall_ns && stall_bound_ns > 0)
            fprintf(file, "           no plan within the budget stalls for less than %s\n",
                    ebb_duration_text(stall_bound_ns).text);
    }
    if (plan->swaps.count) {
        fprintf(file,
                "Swaps      %zu, offloading and prefetching %s a step; at most %s is offloaded at "
                "a time\n",
                plan->swaps.count, ebb_size_text(plan->moved_bytes / 2).text,
                ebb_size_text(plan->host_bytes).text);
    }
    print_recorded_steps(&report->recorded, file);
    const ebb_table *ranks = ebb_table_find(&document.tables, "ranks");
    if (ranks && ebb_table_rows(ranks) <= RANK_ROWS) { /* `report` shows more */
        ebb_print_table(ranks, false, RANK_ROWS, file);
        fputc('\n', file);
    }
    print_ending(&document.notes, report->next_command, file);
    ebb_document_free(&document);
}
