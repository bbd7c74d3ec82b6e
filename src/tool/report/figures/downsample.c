#include "tool/report/figures/downsample.h"

#include "tool/sim/memory_loads.h"
#include "tool/sim/replay.h"

#include <math.h>

int64_t ebb_axis_at(const ebb_axis *axis, size_t event) {
    size_t first = axis->range.begin;
    event = EBB_MAX(first, EBB_MIN(event, axis->range.end - 1));
    return axis->unit == EBB_AXIS_EVENT ? (int64_t)(event - first)
                                        : axis->events[event].time_ns - axis->events[first].time_ns;
}

size_t ebb_column_at(const ebb_axis *axis, int64_t x) {
    double column = (double)x / (double)axis->length * EBB_CURVE_COLUMNS;
    return (size_t)EBB_MAX(0, EBB_MIN(column, EBB_CURVE_COLUMNS - 1));
}

static ebb_axis axis_over(const ebb_trace *trace, ebb_event_range range, ebb_axis_unit unit) {
    ebb_axis axis = {unit, 0, trace->events.at, range};
    axis.length = ebb_axis_at(&axis, range.end);
    if (!axis.length || unit == EBB_AXIS_EVENT) {
        axis.unit = EBB_AXIS_EVENT;
        axis.length = (int64_t)(range.end - range.begin);
    }
    return axis;
}

static ebb_axis_unit natural_unit(const ebb_trace *trace) {
    return trace->origin.source == EBB_SOURCE_BUFFERS ? EBB_AXIS_POSITION
           : ebb_is_timed(trace)                      ? EBB_AXIS_TIME
                                                      : EBB_AXIS_EVENT;
}

/* The axis for a whole trace. It counts events if there are no times, or if idle time would squeeze
 * the events into a small part of the width. */
static ebb_axis whole_axis(const ebb_trace *trace) {
    size_t inherited = trace->history.initial_blocks;
    ebb_event_range whole = {inherited ? inherited - 1 : 0, trace->events.count};
    ebb_axis axis = axis_over(trace, whole, natural_unit(trace));
    size_t count = whole.end - whole.begin, busy = 0, last = 0, widest = 0;
    if (axis.unit != EBB_AXIS_TIME || !ebb_is_from_torch(trace->origin.source))
        return axis;
    for (size_t event = whole.begin; event < whole.end; event++) {
        size_t column = ebb_column_at(&axis, ebb_axis_at(&axis, event));
        busy += event == whole.begin || column != last;
        widest = EBB_MAX(widest, column - EBB_MIN(last, column));
        last = column;
    }
    bool squeezed =
        busy * 3 < EBB_MIN(count / 4, EBB_CURVE_COLUMNS) || widest > EBB_CURVE_COLUMNS * 9 / 10;
    return squeezed ? axis_over(trace, whole, EBB_AXIS_EVENT) : axis;
}

const char *ebb_axis_note(const ebb_trace *trace, const ebb_axis *axis) {
    if (axis->unit != EBB_AXIS_EVENT)
        return "";
    return natural_unit(trace) == EBB_AXIS_TIME
               ? " The axis counts events, since the allocator was idle for most of the time."
               : " The axis counts events, since the file has no times.";
}

static ebb_cell column_cell(const ebb_axis *axis, size_t column) {
    return EBB_NUMBER_CELL(llroundl((long double)axis->length * column / EBB_CURVE_COLUMNS));
}

ebb_cell ebb_time_cell(const ebb_axis *axis, size_t column) {
    return axis->unit == EBB_AXIS_TIME ? column_cell(axis, column) : EBB_TEXT_CELL(NULL);
}

ebb_cell ebb_position_cell(const ebb_axis *axis, size_t column) {
    return axis->unit == EBB_AXIS_TIME ? EBB_TEXT_CELL(NULL) : column_cell(axis, column);
}

void ebb_figure_set_x(ebb_figure *figure, const char *name, const ebb_axis *axis, int64_t x) {
    ebb_figure_set_number(figure, name, (double)x / (axis->unit == EBB_AXIS_TIME ? 1e6 : 1));
}

void ebb_figure_set_axis(ebb_figure *figure, const char *name, const ebb_axis *axis) {
    static const char *const units[] = {"time", "event", "position"};
    char *end = ebb_format("%s_end", name), *unit = ebb_format("%s_measure", name);
    ebb_figure_set_x(figure, end, axis, axis->length);
    ebb_figure_set_text(figure, unit, "%s", units[axis->unit]);
    free(end);
    free(unit);
}

void ebb_curve_add(ebb_curve *curve, int64_t x, int64_t bytes, uint32_t moment) {
    ebb_curve_sample sample = {bytes, bytes, moment};
    size_t column = ebb_column_at(&curve->axis, x);
    while (curve->count <= column) {
        bool fills = column_cell(&curve->axis, curve->count).number >= x;
        curve->columns[curve->count] =
            !curve->count || (fills && curve->count == column) ? sample : curve->last;
        curve->count++;
    }
    ebb_curve_sample *kept = &curve->columns[curve->count - 1];
    if (bytes > kept->high_bytes)
        *kept = (ebb_curve_sample){bytes, kept->low_bytes, moment};
    kept->low_bytes = EBB_MIN(kept->low_bytes, bytes);
    curve->last = sample;
}

void ebb_curve_finish(ebb_curve *curve) {
    while (curve->count < EBB_CURVE_COLUMNS)
        curve->columns[curve->count++] = curve->last;
}

void ebb_curve_of_trace(const ebb_trace *trace, ebb_curve *curve) {
    *curve = (ebb_curve){.axis = whole_axis(trace)};
    int64_t load_bytes = 0;
    for (uint32_t i = 0; i < trace->events.count; i++) {
        load_bytes += ebb_load_change(trace, &trace->events.at[i]);
        if (i >= curve->axis.range.begin)
            ebb_curve_add(curve, ebb_axis_at(&curve->axis, i), load_bytes, i);
    }
    ebb_curve_finish(curve);
}

/* Each op is drawn at its maximum load for its whole duration. */
static void curve_of_ops(const ebb_report *report, const ebb_cycle *cycle, const ebb_swaps *swaps,
                         const int64_t *loads, ebb_curve *curve) {
    size_t count = cycle->ops.count;
    double *starts_ns = EBB_NEW(double, count + 1);
    const ebb_strategy_result *best = ebb_best_fitting_result(report->comparison);
    const ebb_link *link =
        best ? &best->plan.link : &report->config->link; /* maybe one rank's share */
    ebb_replay(cycle, swaps, link, &(ebb_replay_times){starts_ns, NULL});
    *curve =
        (ebb_curve){.axis = {EBB_AXIS_TIME, .length = llround(starts_ns[count] - starts_ns[0])}};
    for (uint32_t op = 0, tick = 0; op < count; op++) {
        uint32_t end = op + 1 < count ? cycle->ops.at[op + 1].span : cycle->tick_count, top = tick;
        for (; tick < end; tick++)
            top = loads[tick] > loads[top] ? tick : top;
        if (top < end)
            ebb_curve_add(curve, llround(starts_ns[op] - starts_ns[0]), loads[top], top);
    }
    free(starts_ns);
}

void ebb_curve_of_step(const ebb_report *report, const ebb_plan *plan, ebb_curve *curve) {
    const ebb_analyzed_trace *analyzed = report->analyzed;
    const ebb_cycle *cycle = plan ? plan->cycle : &analyzed->cycle;
    const ebb_swaps none = {0}, *swaps = plan ? &plan->swaps : &none;
    int64_t *loads = ebb_resident_loads(cycle, swaps);
    if (cycle->ops.count && (cycle->step_ns || cycle->has_drops)) {
        curve_of_ops(report, cycle, swaps, loads, curve);
    } else { /* without ops, each event is a tick */
        ebb_event_range model = analyzed->steps.steady.at[analyzed->steps.reference];
        bool counted = cycle->ops.count || whole_axis(&analyzed->trace).unit == EBB_AXIS_EVENT;
        ebb_event_range ticks = {model.begin, model.begin + cycle->tick_count};
        *curve = (ebb_curve){
            .axis = axis_over(&analyzed->trace, ticks,
                              counted ? EBB_AXIS_EVENT : natural_unit(&analyzed->trace))};
        for (uint32_t tick = 0; tick < cycle->tick_count; tick++)
            ebb_curve_add(curve, ebb_axis_at(&curve->axis, model.begin + tick), loads[tick], tick);
    }
    ebb_curve_finish(curve);
    free(loads);
}
