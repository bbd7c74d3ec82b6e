/* The table and notes for a job that has several kinds of step, or several training threads. */
#include "tool/report/profile/profile.h"

#include <inttypes.h>

static void add_row(ebb_table *table, const char *what, const ebb_steps *steps,
                    const ebb_cycle *cycle) {
    EBB_ADD_ROW(table, EBB_NUMBER_CELL(ebb_cycle_peak_bytes(cycle)),
                ebb_optional_cell(steps->step_ns), EBB_NUMBER_CELL(steps->period_events),
                EBB_NUMBER_CELL(steps->steady.count),
                EBB_NUMBER_CELL(EBB_MAX(cycle->usage.workers, 1)), EBB_TEXT_CELL(what));
}

static char *describe(const ebb_part *part) {
    if (part->usage.workers)
        return ebb_format("a thread's own step");
    if (part->usage.mark_distance > 1)
        return ebb_format("one step in %" PRIu32, part->usage.mark_distance);
    return ebb_format("a phase of its own");
}

void ebb_add_variants_table(const ebb_analyzed_trace *analyzed, ebb_table_list *tables) {
    static const ebb_column columns[] = {
        {"peak_load_bytes", "peak load", EBB_CELL_BYTES}, {"step_ns", "step", EBB_CELL_NS},
        {"period_events", "events", EBB_CELL_COUNT},      {"repeats", "repeats", EBB_CELL_COUNT},
        {"threads", "threads", EBB_CELL_COUNT},           {"what", "what", EBB_CELL_TEXT}};
    if (!analyzed->parts.list.count)
        return;
    ebb_table *table = EBB_ADD_TABLE(tables, "shapes", "Kinds of step", columns);
    if (!ebb_has_workers(&analyzed->parts))
        add_row(table, "the usual step", &analyzed->steps, &analyzed->cycle);
    EBB_EACH (part, analyzed->parts.list) {
        ebb_cycle cycle;
        char *what = describe(part);
        ebb_part_build_cycle(&analyzed->trace, part, &cycle);
        add_row(table, what, &part->steps, &cycle);
        ebb_cycle_free(&cycle);
        free(what);
    }
}

void ebb_add_variants_notes(const ebb_analyzed_trace *analyzed, const ebb_plan *plan,
                            ebb_lines *notes) {
    size_t found = analyzed->parts.list.count, planned = 0;
    uint64_t workers = 0;
    EBB_EACH (part, analyzed->parts.list)
        workers += part->usage.workers;
    EBB_EACH_PLAN (part, plan ? plan->next : NULL)
        planned++;
    if (workers)
        ebb_add_line(notes,
                     "%" PRIu64 " training %s its own memory and a share of the link; another %s "
                     "is shared. Times and bytes moved are for one thread's step.",
                     workers, workers == 1 ? "thread gets" : "threads each get",
                     ebb_size_text(analyzed->parts.shared_bytes).text);
    else if (planned)
        ebb_add_line(notes, "the plan covers %zu kinds of step; the times are for the usual one.",
                     planned + 1);
    if (!workers && plan && planned < found)
        ebb_add_line(notes,
                     "%zu of the %zu kinds of step did not fit, and will be paged on demand.",
                     found - planned, found + 1);
}
