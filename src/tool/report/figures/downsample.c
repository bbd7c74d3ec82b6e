#include "tool/report/figures/downsample.h"

#include "tool/sim/memory_loads.h"
#include "tool/sim/replay.h"

#include <math.h>

int64_t ebb_axis_at(const ebb_axis *axis, size_t event) {
    size_t first = axis->stretch.begin;
    event = EBB_MAX(first, EBB_MIN(event, axis->stretch.end - 1));
    return axis->measure == EBB_BY_EVENT
               ? (int64_t)(event - first)
               : axis->events[event].time_ns - axis->events[first].time_ns;
}

size_t ebb_column_at(const ebb_axis *axis, int64_t place) {
    double column = (double)place / (double)axis->length * EBB_COLUMNS;
    return (size_t)EBB_MAX(0, EBB_MIN(column, EBB_COLUMNS - 1));
}

static ebb_axis axis_over(const ebb_trace *trace, ebb_event_range stretch, ebb_measure measure) {
    ebb_axis axis = {measure, 0, trace->events.at, stretch};
    axis.length = ebb_axis_at(&axis, stretch.end);
    if (!axis.length || measure == EBB_BY_EVENT) {
        axis.measure = EBB_BY_EVENT;
        axis.length = (int64_t)(stretch.end - stretch.begin);
    }
    return axis;
}

static ebb_measure natural_measure(const ebb_trace *trace) {
    return trace->origin.source == EBB_SOURCE_BUFFERS ? EBB_BY_POSITION
           : ebb_is_timed(trace)                      ? EBB_BY_TIME
                                                      : EBB_BY_EVENT;
}

/* The whole of a trace. It counts events where there are no times, or where idle time would squeeze
 * the events into a sliver. */
static ebb_axis whole_axis(const ebb_trace *trace) {
    size_t inherited = trace->history.initial_blocks;
    ebb_event_range whole = {inherited ? inherited - 1 : 0, trace->events.count};
    ebb_axis axis = axis_over(trace, whole, natural_measure(trace));
    size_t count = whole.end - whole.begin, busy = 0, last = 0, widest = 0;
    if (axis.measure != EBB_BY_TIME || !ebb_is_from_torch(trace->origin.source))
        return axis;
    for (size_t event = whole.begin; event < whole.end; event++) {
        size_t column = ebb_column_at(&axis, ebb_axis_at(&axis, event));
        busy += event == whole.begin || column != last;
        widest = EBB_MAX(widest, column - EBB_MIN(last, column));
        last = column;
    }
    bool squeezed = busy * 3 < EBB_MIN(count / 4, EBB_COLUMNS) || widest > EBB_COLUMNS * 9 / 10;
    return squeezed ? axis_over(trace, whole, EBB_BY_EVENT) : axis;
}

const char *ebb_axis_note(const ebb_trace *trace, const ebb_axis *axis) {
    if (axis->measure != EBB_BY_EVENT)
        return "";
    return natural_measure(trace) == EBB_BY_TIME
               ? " The axis counts events, since the allocator was idle for most of the time."
               : " The axis counts events, since the file has no times.";
}

static ebb_cell column_cell(const ebb_axis *axis, size_t column) {
    return EBB_NUMBER_CELL(llroundl((long double)axis->length * column / EBB_COLUMNS));
}

ebb_cell ebb_time_cell(const ebb_axis *axis, size_t column) {
    return axis->measure == EBB_BY_TIME ? column_cell(axis, column) : EBB_TEXT_CELL(NULL);
}

ebb_cell ebb_position_cell(const ebb_axis *axis, size_t column) {
    return axis->measure == EBB_BY_TIME ? EBB_TEXT_CELL(NULL) : column_cell(axis, column);
}

void ebb_set_place(ebb_figure *figure, const char *name, const ebb_axis *axis, int64_t place) {
    ebb_set_number(figure, name, (double)place / (axis->measure == EBB_BY_TIME ? 1e6 : 1));
}

void ebb_set_axis(ebb_figure *figure, const char *name, const ebb_axis *axis) {
    static const char *const measures[] = {"time", "event", "position"};
    char *end = ebb_format("%s_end", name), *measure = ebb_format("%s_measure", name);
    ebb_set_place(figure, end, axis, axis->length);
    ebb_set_text(figure, measure, "%s", measures[axis->measure]);
    free(end);
    free(measure);
}

void ebb_outline_add(ebb_outline *outline, int64_t place, int64_t bytes, uint32_t moment) {
    ebb_sample sample = {bytes, bytes, moment};
    size_t column = ebb_column_at(&outline->axis, place);
    while (outline->count <= column) {
        bool fills = column_cell(&outline->axis, outline->count).number >= place;
        outline->columns[outline->count] =
            !outline->count || (fills && outline->count == column) ? sample : outline->last;
        outline->count++;
    }
    ebb_sample *kept = &outline->columns[outline->count - 1];
    if (bytes > kept->high_bytes)
        *kept = (ebb_sample){bytes, kept->low_bytes, moment};
    kept->low_bytes = EBB_MIN(kept->low_bytes, bytes);
    outline->last = sample;
}

void ebb_outline_finish(ebb_outline *outline) {
    while (outline->count < EBB_COLUMNS)
        outline->columns[outline->count++] = outline->last;
}

void ebb_outline_trace(const ebb_trace *trace, ebb_outline *outline) {
    *outline = (ebb_outline){.axis = whole_axis(trace)};
    int64_t load_bytes = 0;
    for (uint32_t i = 0; i < trace->events.count; i++) {
        load_bytes += ebb_load_change(trace, &trace->events.at[i]);
        if (i >= outline->axis.stretch.begin)
            ebb_outline_add(outline, ebb_axis_at(&outline->axis, i), load_bytes, i);
    }
    ebb_outline_finish(outline);
}

/* An op holds the most that it ever does for the whole of its time. */
static void outline_ops(const ebb_report *report, const ebb_swaps *swaps, const int64_t *loads,
                        ebb_outline *outline) {
    const ebb_cycle *cycle = &report->study->cycle;
    size_t count = cycle->ops.count;
    double *starts_ns = EBB_NEW(double, count + 1);
    const ebb_strategy_result *best = ebb_leading_result(report->comparison);
    const ebb_link *link = best ? &best->plan.link : &report->request->link; /* maybe a share */
    ebb_replay(cycle, swaps, link, &(ebb_replay_times){starts_ns, NULL});
    *outline =
        (ebb_outline){.axis = {EBB_BY_TIME, .length = llround(starts_ns[count] - starts_ns[0])}};
    for (uint32_t op = 0, tick = 0; op < count; op++) {
        uint32_t end = op + 1 < count ? cycle->ops.at[op + 1].span : cycle->tick_count, top = tick;
        for (; tick < end; tick++)
            top = loads[tick] > loads[top] ? tick : top;
        if (top < end)
            ebb_outline_add(outline, llround(starts_ns[op] - starts_ns[0]), loads[top], top);
    }
    free(starts_ns);
}

void ebb_outline_step(const ebb_report *report, const ebb_swaps *swaps, ebb_outline *outline) {
    const ebb_analyzed_trace *study = report->study;
    const ebb_cycle *cycle = &study->cycle;
    int64_t *loads = ebb_resident_loads(cycle, swaps);
    if (cycle->ops.count && cycle->step_ns) {
        outline_ops(report, swaps, loads, outline);
    } else { /* without ops, each event is a tick */
        ebb_event_range model = study->steps.steady.at[study->steps.reference];
        bool counted = cycle->ops.count || whole_axis(&study->trace).measure == EBB_BY_EVENT;
        ebb_event_range ticks = {model.begin, model.begin + cycle->tick_count};
        *outline = (ebb_outline){
            .axis = axis_over(&study->trace, ticks,
                              counted ? EBB_BY_EVENT : natural_measure(&study->trace))};
        for (uint32_t tick = 0; tick < cycle->tick_count; tick++)
            ebb_outline_add(outline, ebb_axis_at(&outline->axis, model.begin + tick), loads[tick],
                            tick);
    }
    ebb_outline_finish(outline);
    free(loads);
}
