#include "tool/report/batch_section.h"

#include "tool/report/output/terminal.h"

#include <math.h>
#include <string.h>

enum { FAR_FACTOR = 16 }; /* times the larger recorded batch */
#define WELL_PAIRED_SHARE 0.9

static const ebb_batch_limit *asked_limit(const ebb_largest_batch *largest) {
    return &largest->planned.at[largest->asked];
}

static void add_verdict(const ebb_report *report, ebb_document *document) {
    const ebb_largest_batch *largest = report->largest_batch;
    const ebb_batch_limit *asked = asked_limit(largest);
    ebb_text budget = ebb_size_text(largest->budget_bytes);
    ebb_lines *verdict = &document->verdict;
    uint32_t stock = largest->stock.batch;
    char within[64] = "";
    if (isfinite(asked->max_slowdown))
        snprintf(within, sizeof within, " within a slowdown of %g%%", 100 * asked->max_slowdown);
    bool none = !stock && !asked->batch, unknown = ebb_why_no_swaps(report->analyzed);
    if (none && unknown)
        ebb_add_line(verdict,
                     "Whether a batch of 1 fits in %s is unknown until you record the job; with "
                     "nothing offloaded it does not.",
                     budget.text);
    else if (none)
        ebb_add_line(verdict, "Not even a batch of 1 fits in %s%s.", budget.text, within);
    else if (unknown)
        ebb_add_line(verdict,
                     "The largest batch in %s is %u in plain PyTorch, and %u under ebbtide with "
                     "nothing offloaded (predicted).",
                     budget.text, stock, asked->batch);
    else if (asked->batch <= stock)
        ebb_add_line(verdict,
                     "The largest batch in %s is %u in plain PyTorch, and ebbtide allows no "
                     "more%s (predicted).",
                     budget.text, stock, within);
    else
        ebb_add_line(verdict,
                     "The largest batch in %s is %u in plain PyTorch, and %u under ebbtide, with "
                     "steps %.0f%% slower (predicted).",
                     budget.text, stock, asked->batch, 100 * asked->plan.slowdown);
    const ebb_batch_limit *advised = &largest->planned.at[largest->advised];
    if (advised != asked && advised->batch > stock)
        ebb_add_line(verdict, "That is seldom worth it: a batch of %u is only %.0f%% slower.",
                     advised->batch, 100 * advised->plan.slowdown);
    else if (advised != asked && asked->batch > stock)
        ebb_add_line(verdict, "That is seldom worth it: accumulate gradients instead.");
    const ebb_peak_growth *growth = &largest->growth;
    ebb_add_line(verdict, "At the peak, %s stays the same, and %s grows with each sample%s%s%s.",
                 ebb_size_text(growth->fixed_bytes).text,
                 ebb_size_text(growth->linear_bytes / growth->batch).text,
                 growth->faster_bytes ? "; another " : "",
                 growth->faster_bytes ? ebb_size_text(growth->faster_bytes).text : "",
                 growth->faster_bytes ? " grows faster than that" : "");
    document->tone = stock || asked->batch ? EBB_GOOD_NEWS : EBB_BAD_NEWS;
    ebb_add_fact(&document->headline, "Budget", "%s", budget.text);
    ebb_add_fact(&document->headline, "Plain PyTorch", "batch %u", stock);
    ebb_add_fact(&document->headline, "Under ebbtide", "batch %u", asked->batch);
}

static void add_limit(const char *method, const ebb_batch_limit *limit, ebb_cell max_slowdown,
                      ebb_table *table) {
    const ebb_trial_plan *plan = &limit->plan;
    bool fits = limit->batch > 0, timed = fits && plan->step_ns > 0;
    EBB_ADD_ROW(table, EBB_TEXT_CELL(method), max_slowdown, EBB_NUMBER_CELL(limit->batch),
                ebb_optional_cell(fits ? (int64_t)limit->load_bytes : -1),
                ebb_optional_cell(fits ? (int64_t)plan->footprint_bytes : -1),
                ebb_optional_cell(fits && plan->evicts ? (int64_t)plan->host_bytes : -1),
                ebb_optional_cell(timed ? plan->step_ns : -1),
                ebb_share_cell(plan->slowdown, timed));
}

static void add_limits(const ebb_largest_batch *largest, ebb_table_list *tables) {
    static const ebb_column columns[] = {{"method", "", EBB_CELL_TEXT},
                                         {"max_slowdown", "slowdown allowed", EBB_CELL_SHARE},
                                         {"batch", "batch", EBB_CELL_COUNT},
                                         {"load_bytes", "peak load", EBB_CELL_BYTES},
                                         {"footprint_bytes", "footprint", EBB_CELL_BYTES},
                                         {"host_bytes", "offloaded", EBB_CELL_BYTES},
                                         {"step_ns", "step", EBB_CELL_NS},
                                         {"slowdown", "slowdown", EBB_CELL_SHARE}};
    ebb_table *table = EBB_ADD_TABLE(tables, "batches", "The largest batch (predicted)", columns);
    add_limit("plain PyTorch", &largest->stock, EBB_TEXT_CELL(NULL), table);
    EBB_EACH (limit, largest->planned) {
        add_limit("ebbtide", limit,
                  isfinite(limit->max_slowdown) ? ebb_share_cell(limit->max_slowdown, 1)
                                                : EBB_TEXT_CELL("any"),
                  table);
        if (limit == &largest->planned.at[largest->advised])
            table->marked_row = ebb_table_rows(table);
    }
}

static void add_notes(const ebb_report *report, ebb_lines *notes) {
    const ebb_largest_batch *largest = report->largest_batch;
    const ebb_analyzed_trace *analyzed = report->analyzed;
    uint32_t batch = EBB_MAX(asked_limit(largest)->batch, largest->stock.batch);
    if (ebb_why_no_swaps(analyzed))
        ebb_add_line(notes,
                     "what offloading would allow is unknown, because %s; use 'ebbtide record'.",
                     ebb_why_no_swaps(analyzed));
    else if (report->config->recompute && !analyzed->cycle.has_recipes)
        ebb_add_line(notes, "recomputation is estimated from op names, reads and writes.");
    if (batch / FAR_FACTOR >= largest->recorded[1])
        ebb_add_line(notes, "that is far beyond the recorded batches, and libraries may pick other "
                            "kernels there; record larger ones for a closer answer.");
    if (!largest->follows_batch && !analyzed->cycle.lengths_vary)
        ebb_add_line(notes,
                     "no tensor grew in the ratio of %u to %u, so check that those are the traces' "
                     "batch sizes.",
                     largest->recorded[0], largest->recorded[1]);
    if (largest->paired_share < WELL_PAIRED_SHARE)
        ebb_add_line(notes,
                     "only %.0f%% of a step's allocations match between the traces; the rest are "
                     "taken to grow with the batch.",
                     floor(100 * largest->paired_share));
    if (analyzed->cycle.lengths_vary)
        ebb_add_line(notes, "steps differ in length, so this holds for the longest one recorded.");
    if (largest->timed_out)
        ebb_add_line(notes,
                     "the time limit cut the search short; raise --time-limit to search longer.");
}

void ebb_batches_document(const ebb_report *report, const char *command, const ebb_lines *commands,
                          ebb_document *document) {
    static const ebb_column command_columns[] = {{"command", "", EBB_CELL_TEXT}};
    add_verdict(report, document);
    add_limits(report->largest_batch, &document->tables);
    ebb_table *table = EBB_ADD_TABLE(&document->tables, "commands", "To train at the marked batch",
                                     command_columns);
    EBB_EACH (line, *commands)
        EBB_ADD_ROW(table, EBB_TEXT_CELL(*line));
    add_notes(report, &document->notes);
    ebb_add_profile_sections(report->profile, document);
    ebb_add_origin(command, &document->provenance);
}

void ebb_batches_text(const ebb_report *report, FILE *file) {
    const ebb_document *document = report->document;
    const ebb_table *commands = ebb_table_find(&document->tables, "commands");
    ebb_print_lines(&document->verdict, "", file);
    EBB_EACH (table, document->tables)
        if (strcmp(table->name, "batches") == 0 || (report->all && table != commands))
            ebb_print_table(table, report->all, SIZE_MAX, file);
    fputc('\n', file);
    ebb_print_lines(&document->notes, "Note: ", file);
    for (size_t i = 0; commands && i < commands->cells.count; i++)
        ebb_print_line(file, "%s %s", i ? "Then:" : "Next:", commands->cells.at[i].text);
}

void ebb_batches_json(const ebb_largest_batch *largest, yajl_gen json) {
    ebb_json_object(json, "largest_batch");
    ebb_json_number(json, "stock", largest->stock.batch);
    ebb_json_number(json, "planned", asked_limit(largest)->batch);
    yajl_gen_map_close(json);
    ebb_json_object(json, "batch_growth");
    ebb_json_number(json, "batch", largest->growth.batch);
    ebb_json_number(json, "fixed_bytes", largest->growth.fixed_bytes);
    ebb_json_number(json, "linear_bytes", largest->growth.linear_bytes);
    ebb_json_number(json, "faster_bytes", largest->growth.faster_bytes);
    yajl_gen_map_close(json);
}
