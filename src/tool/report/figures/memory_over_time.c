/* The "memory" figure: memory over time for the whole trace as recorded, and for one step under the
 * plan. */
#include "tool/report/figures/downsample.h"
#include "tool/trace/pool_cursor.h"

#include <string.h>

EBB_EMBED_FILE(ebb_memory_script, "analysis/memory_over_time.gp");

enum { DENSE_STEPS = EBB_CURVE_COLUMNS / 10 }; /* too many to tell apart */

static int64_t height_at(const ebb_curve *curve, size_t column, bool low) {
    return low ? curve->columns[column].low_bytes : curve->columns[column].high_bytes;
}

/* Adds the corners of a step curve. Returns its maximum. */
static uint64_t put_curve(ebb_table *table, const char *series, const ebb_curve *curve, bool low) {
    int64_t top_bytes = 0;
    for (size_t begin = 0, end = 0; begin < EBB_CURVE_COLUMNS; begin = end) {
        int64_t bytes = height_at(curve, begin, low);
        while (end < EBB_CURVE_COLUMNS && height_at(curve, end, low) == bytes)
            end++;
        for (size_t corner = begin; corner <= end; corner += end - begin)
            EBB_ADD_ROW(table, EBB_TEXT_CELL(series), ebb_time_cell(&curve->axis, corner),
                        ebb_position_cell(&curve->axis, corner), EBB_NUMBER_CELL(bytes));
        top_bytes = EBB_MAX(top_bytes, bytes);
    }
    return (uint64_t)top_bytes;
}

static void put_pool(const ebb_trace *trace, const ebb_axis *axis, ebb_figure *figure) {
    const ebb_pool_change *failure = ebb_last_oom(&trace->history);
    ebb_curve curve = {.axis = *axis};
    ebb_pool_cursor pool = {.trace = trace};
    int64_t failed_bytes = 0;
    for (bool changed = true;;) {
        const ebb_pool_change *due = ebb_pool_cursor_next_change(&pool);
        if (due && due == failure)
            failed_bytes = pool.live_bytes;
        if (ebb_pool_cursor_is_initialized(&pool) && (changed || !curve.count))
            ebb_curve_add(&curve, curve.count ? ebb_axis_at(axis, pool.event) : 0,
                          pool.reserved_bytes, 0);
        changed = due;
        if (!ebb_pool_cursor_advance(&pool))
            break;
    }
    ebb_pool_cursor_free(&pool);
    ebb_curve_finish(&curve);
    ebb_figure_set_size(figure, "reserved", put_curve(figure->data.at, "reserved", &curve, false));
    if (!failure)
        return;
    ebb_figure_set_size(figure, "request", failure->size_bytes);
    ebb_figure_set_size(figure, "failed_load", (uint64_t)failed_bytes);
    ebb_figure_set_x(figure, "failed_at", axis, ebb_axis_at(axis, failure->event));
}

static const char *put_whole(const ebb_analyzed_trace *analyzed, ebb_figure *figure) {
    const ebb_trace *trace = &analyzed->trace;
    ebb_curve curve;
    ebb_curve_of_trace(trace, &curve);
    ebb_figure_set_axis(figure, "whole", &curve.axis);
    ebb_figure_set_size(figure, "peak", put_curve(figure->data.at, "whole", &curve, false));
    ebb_figure_set_x(figure, "peak_at", &curve.axis, ebb_axis_at(&curve.axis, trace->peak_event));
    if (analyzed->steps.count > DENSE_STEPS)
        put_curve(figure->data.at, "least", &curve, true);
    if (trace->history.changes.count)
        put_pool(trace, &curve.axis, figure);
    return ebb_axis_note(trace, &curve.axis);
}

static void put_step(const ebb_report *report, const ebb_plan *plan, ebb_figure *figure) {
    ebb_curve curve;
    ebb_curve_of_step(report, NULL, &curve);
    ebb_figure_set_size(figure, "before", put_curve(figure->data.at, "before", &curve, false));
    if (ebb_plan_evicts(plan)) {
        ebb_curve_of_step(report, plan, &curve);
        ebb_figure_set_size(figure, "after", put_curve(figure->data.at, "after", &curve, false));
    }
    ebb_figure_set_axis(figure, "step", &curve.axis);
}

/* The default strategies need no naming. */
static void name_plan(const ebb_strategy_result *shown, ebb_figure *figure) {
    const char *swap = shown ? shown->plan.swap_name : "";
    const char *place = shown ? shown->plan.place_name : "";
    if (strcmp(place, "search") == 0 && (strcmp(swap, "search") == 0 || strcmp(swap, "none") == 0))
        ebb_figure_set_text(figure, "plan_name", "the plan");
    else
        ebb_figure_set_text(figure, "plan_name", "%s + %s", swap, place);
}

bool ebb_memory_figure(const ebb_report *report, ebb_figure *figure) {
    static const ebb_column columns[] = {{"series", "", EBB_CELL_TEXT},
                                         {"time_ns", "", EBB_CELL_NS},
                                         {"position", "", EBB_CELL_COUNT},
                                         {"bytes", "", EBB_CELL_BYTES}};
    const ebb_analyzed_trace *analyzed = report->analyzed;
    if (!ebb_has_history(&analyzed->trace))
        return false;
    *figure = (ebb_figure){"Memory over time", .script = ebb_memory_script};
    EBB_BEGIN_FIGURE(figure, analyzed->trace.peak_load_bytes, columns);
    const ebb_strategy_result *shown = ebb_shown_result(report);
    const char *axis_note = put_whole(analyzed, figure);
    bool evicts = shown && ebb_plan_evicts(&shown->plan);
    bool repeats = analyzed->steps.count > 1 && (analyzed->steps.kind == EBB_STEPS_MARKED ||
                                                 analyzed->steps.kind == EBB_STEPS_REPEATED);
    bool step = shown && (evicts || (repeats && !ebb_last_oom(&analyzed->trace.history)));
    bool whole = !evicts || repeats || analyzed->trace.history.changes.count;
    if (step)
        put_step(report, &shown->plan, figure);
    ebb_figure_set_number(figure, "show_whole", whole);
    if (report->profile && report->profile->diagnosis.oom.available_bytes > 0 &&
        report->profile->diagnosis.cause != EBB_CAUSE_LIMIT)
        ebb_figure_set_size(figure, "room",
                            (uint64_t)report->profile->diagnosis.oom.available_bytes);
    ebb_figure_set_size(figure, "budget", shown ? shown->plan.budget_bytes : 0);
    ebb_figure_set_size(figure, "footprint", shown ? shown->plan.footprint_bytes : 0);
    name_plan(shown, figure);
    figure->caption = ebb_format(
        "Each point is the maximum over its interval, so the peak is exact.%s%s%s",
        analyzed->trace.history.changes.count
            ? " What is reserved but not live is rounding and the allocator's cache."
            : "",
        whole ? axis_note : "",
        !evicts ? ""
        : ebb_is_estimate(&shown->plan)
            ? " Under the plan, the step is an estimate, and includes its "
              "replays, their scratch and its stalls."
        : shown->plan.rebuilds ? " Under the plan, the step is simulated and includes its replays, "
                                 "their scratch and its stalls."
                               : " Under the plan, the step is simulated and includes its stalls.");
    return true;
}
