/* The notes printed under a plan: why blocks are not swapped, what the search skipped, and whether
 * the plan needs validating. */
#include "tool/report/report.h"

/* Says why the planned step is shorter, or needs more, than most of the recorded ones. */
static void add_variation_notes(const ebb_analyzed_trace *analyzed, ebb_lines *notes) {
    uint64_t planned_bytes = ebb_cycle_peak_bytes(&analyzed->cycle);
    uint64_t peak_bytes = analyzed->trace.peak_load_bytes;
    if (analyzed->cycle.lengths_vary)
        ebb_add_line(notes, "steps differ in length, so times and slowdowns are for the shortest.");
    if (analyzed->cycle.lengths_vary && planned_bytes > peak_bytes + peak_bytes / 100)
        ebb_add_line(notes,
                     "the plan allows for every tensor being at its largest in the same step.");
}

static void add_rebuild_note(const ebb_report *report, ebb_lines *notes) {
    bool estimates = false;
    EBB_EACH (result, report->comparison->results)
        estimates |= ebb_is_estimate(&result->plan);
    if (ebb_why_no_rebuilds(report->analyzed))
        ebb_add_line(notes, "nothing is recomputed, because %s.",
                     ebb_why_no_rebuilds(report->analyzed));
    else if (estimates)
        ebb_add_line(notes, "recomputation is estimated from op names, reads and writes; such a "
                            "plan cannot be run.");
}

void ebb_add_plan_notes(const ebb_report *report, ebb_lines *notes) {
    const ebb_strategy_result *winner = report->comparison->winner;
    bool chosen = winner && !winner->external && report->config->budget_count == 1;
    ebb_add_variants_notes(report->analyzed, chosen ? &winner->plan : NULL, notes);
    bool in_verdict = ebb_needs_recording(report->analyzed) && !report->config->winner_only &&
                      !ebb_shows_strategies(report);
    if (ebb_why_no_swaps(report->analyzed) && !in_verdict)
        ebb_add_line(notes, "placement only (no swapping), because %s.",
                     ebb_why_no_swaps(report->analyzed));
    else if (report->analyzed->scanned_bytes)
        ebb_add_line(notes,
                     "blocks totalling %s are never swapped, because they " EBB_SCANNED_ADVICE ".",
                     ebb_size_text(report->analyzed->scanned_bytes).text);
    if (!report->config->winner_only && ebb_has_split_steps(&report->analyzed->trace))
        ebb_add_line(notes, "optimizer steps ran in chunks, so PyTorch alone may need more than "
                            "shown; for its figures, record with EBBTIDE_SPLIT_OPTIMIZER=0.");
    if (report->config->recompute)
        add_rebuild_note(report, notes);
    if (winner && ebb_plan_evicts(&winner->plan))
        add_variation_notes(report->analyzed, notes);
    if (winner && ebb_plan_swaps_scanned(&winner->plan))
        ebb_add_line(
            notes, "the plan swaps scanned blocks, so it must pass 'ebbtide run --validate' once.");
    if (report->comparison->omitted.selectors)
        ebb_add_line(notes, "the step is too long to try the AutoSwap strategies; name one with "
                            "--swap, or raise --time-limit.");
    if (report->comparison->omitted.placers)
        ebb_add_line(notes, "the trace is too long to try the SmartPool strategies; name one with "
                            "--place, or raise --time-limit.");
    if (report->comparison->timed_out || (report->advice && report->advice->timed_out))
        ebb_add_line(notes,
                     "the time limit cut the search short; raise --time-limit to search longer.");
}
