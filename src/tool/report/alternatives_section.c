#include "tool/report/alternatives_section.h"

#include "tool/alternatives/trial_plan.h"

#include <math.h>

const char *ebb_alternative_name(ebb_alternative_kind kind) {
    static const char *const names[] = {"plain PyTorch", "expandable_segments", "checkpointing",
                                        "half batch, twice"};
    return names[kind];
}

static ebb_text remark(const ebb_alternatives *all, const ebb_alternative *a) {
    ebb_text text = {""};
    if (all->budget_bytes && a->footprint_bytes > all->budget_bytes)
        return (ebb_text){"over budget"};
    if (a->kind == EBB_HALF_BATCH && all->has_batch_norm)
        return (ebb_text){"changes batch norm"};
    if (a->better)
        return a->kind <= EBB_EXPANDABLE ? (ebb_text){"enough"} : (ebb_text){"better choice"};
    if (a->kind == EBB_CHECKPOINTING)
        snprintf(text.text, sizeof text.text, "%zu layers", all->layers);
    return text;
}

/* ebbtide's own row comes last. */
static void add_table(const ebb_report *report, ebb_table_list *tables) {
    static const ebb_column columns[] = {{"method", "", EBB_CELL_TEXT},
                                         {"load_bytes", "tensors", EBB_CELL_BYTES},
                                         {"footprint_bytes", "footprint", EBB_CELL_BYTES},
                                         {"step_ns", "step", EBB_CELL_NS},
                                         {"slowdown", "slowdown", EBB_CELL_SHARE},
                                         {"ebbtide_slowdown", "ebbtide there", EBB_CELL_SHARE},
                                         {"remark", "", EBB_CELL_TEXT}};
    ebb_table *table = EBB_ADD_TABLE(tables, "alternatives",
                                     "Beside the other ways to save memory (simulated)", columns);
    const ebb_alternatives *all = report->alternatives;
    double step_ns = (double)report->analyzed->cycle.step_ns;
    EBB_EACH (a, all->list) {
        ebb_cell planned = EBB_TEXT_CELL(NULL);
        ebb_text words = remark(all, a);
        if (ebb_has_own_plan(all, a))
            planned = isfinite(a->planned_slowdown) ? ebb_share_cell(a->planned_slowdown, 1)
                                                    : EBB_TEXT_CELL("no plan");
        EBB_ADD_ROW(table, EBB_TEXT_CELL(ebb_alternative_name(a->kind)),
                    EBB_NUMBER_CELL(a->load_bytes), EBB_NUMBER_CELL(a->footprint_bytes),
                    EBB_NUMBER_CELL(fmin(step_ns * (1 + a->slowdown), 0x1p62)),
                    ebb_share_cell(a->slowdown, 1), planned,
                    EBB_TEXT_CELL(*words.text ? words.text : NULL));
    }
    const ebb_strategy_result *own = report->comparison->winner;
    own = own ? own : ebb_smallest_result(report->comparison);
    const char *excess = all->budget_bytes && own->plan.footprint_bytes > all->budget_bytes
                             ? "over budget"
                             : "over a limit";
    EBB_ADD_ROW(table, EBB_TEXT_CELL("ebbtide"), EBB_NUMBER_CELL(own->plan.load_bytes),
                EBB_NUMBER_CELL(own->plan.footprint_bytes), EBB_NUMBER_CELL(own->plan.step_ns),
                ebb_share_cell(ebb_slowdown_of_plan(&own->plan), 1), EBB_TEXT_CELL(NULL),
                EBB_TEXT_CELL(own->fits ? NULL : excess));
}

static ebb_text planned_text(const ebb_alternative *a) {
    ebb_text planned = {"has no plan"};
    if (isfinite(a->planned_slowdown))
        snprintf(planned.text, sizeof planned.text, "is %.0f%% slower",
                 fmin(100 * a->planned_slowdown, 1e9));
    return planned;
}

static void add_checkpointing(const ebb_report *report, const ebb_alternative *a,
                              ebb_lines *verdict) {
    const ebb_alternatives *all = report->alternatives;
    ebb_text size = ebb_size_text(all->budget_bytes ? all->budget_bytes : a->footprint_bytes);
    if (a->better)
        ebb_add_line(verdict,
                     "Gradient checkpointing is the better choice for %s: it is %.0f%% slower, "
                     "and %s %s.",
                     size.text, 100 * a->slowdown,
                     report->config->recompute ? "ebbtide" : "swapping alone",
                     planned_text(a).text);
    else
        ebb_add_line(verdict, "ebbtide %s gradient checkpointing: in %s it %s, against %.0f%%.",
                     a->planned_slowdown < a->slowdown ? "beats" : "matches", size.text,
                     planned_text(a).text, 100 * a->slowdown);
}

/* The verdict speaks of PyTorch's settings already. */
static void add_choice(const ebb_report *report, ebb_lines *verdict) {
    const ebb_alternatives *all = report->alternatives;
    const ebb_alternative *checkpointing = ebb_alternative_of(all, EBB_CHECKPOINTING),
                          *half = ebb_alternative_of(all, EBB_HALF_BATCH),
                          *expandable = ebb_alternative_of(all, EBB_EXPANDABLE);
    bool setting_fits = all->budget_bytes && expandable && expandable->better;
    if (setting_fits && !ebb_setting_is_enough(report))
        ebb_add_line(verdict, "Try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True first: with it "
                              "the job probably fits without ebbtide.");
    if (setting_fits || ebb_setting_is_enough(report))
        return;
    if (checkpointing && checkpointing->contends)
        add_checkpointing(report, checkpointing, verdict);
    if (half && half->better)
        ebb_add_line(
            verdict,
            "If the batch can be halved, accumulating is the better choice for %s: %.0f%% slower "
            "or more.",
            ebb_size_text(all->budget_bytes ? all->budget_bytes : half->footprint_bytes).text,
            100 * half->slowdown);
}

/* The simulation has the GPU's times. If recording slowed a step by a quarter, the host has little
 * time to spare for more work. */
static bool is_limited_by_host(const ebb_analyzed_trace *analyzed) {
    int64_t step_ns = analyzed->cycle.step_ns;
    return analyzed->trace.gpu.corrected_ns.count && !analyzed->cycle.lengths_vary &&
           ebb_steady_ns(&analyzed->trace, &analyzed->steps) - step_ns > step_ns / 4;
}

void ebb_add_alternatives(const ebb_report *report, ebb_document *document) {
    const ebb_alternatives *all = report->alternatives;
    if (!all || !all->list.count)
        return;
    add_table(report, &document->tables);
    add_choice(report, &document->verdict);
    if (all->why_no_checkpointing)
        ebb_add_line(&document->missing, "What gradient checkpointing would save: %s.",
                     all->why_no_checkpointing);
    const ebb_alternative *checkpointing = ebb_alternative_of(all, EBB_CHECKPOINTING);
    if (checkpointing && is_limited_by_host(report->analyzed))
        ebb_add_line(&document->notes, "the host barely keeps the GPU busy, so checkpointing or "
                                       "half the batch may cost much more than shown.");
    if (checkpointing && checkpointing->better && !report->analyzed->cycle.has_recipes &&
        !report->config->recompute)
        ebb_add_line(&document->notes, "ebbtide only swaps here; add --recompute search to "
                                       "estimate what it would do with a new recording.");
}
