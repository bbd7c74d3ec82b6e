/* Downsamples a curve of bytes over time to a fixed number of columns. Each column keeps its
 * maximum and when that occurred, so the peak is never lost. */
#ifndef EBB_TOOL_REPORT_FIGURES_DOWNSAMPLE_H
#define EBB_TOOL_REPORT_FIGURES_DOWNSAMPLE_H

#include "tool/report/figures/internal.h"

enum { EBB_CURVE_COLUMNS = 900 };

typedef enum { EBB_AXIS_TIME, EBB_AXIS_EVENT, EBB_AXIS_POSITION } ebb_axis_unit;

/* The x axis, from 0 to `length`. It covers a range of a trace's events, or one simulated step. */
typedef struct {
    ebb_axis_unit unit;
    int64_t length;
    const ebb_event *events; /* NULL for a simulated step */
    ebb_event_range range;
} ebb_axis;

typedef struct {
    int64_t high_bytes, low_bytes;
    uint32_t moment; /* the first event or tick at the maximum; never decreases across columns */
} ebb_curve_sample;

/* Initialize with the axis, and zeros. */
typedef struct {
    ebb_axis axis;
    size_t count; /* columns begun */
    ebb_curve_sample last, columns[EBB_CURVE_COLUMNS];
} ebb_curve;

int64_t ebb_axis_at(const ebb_axis *axis, size_t event);
size_t ebb_column_at(const ebb_axis *axis, int64_t x);

/* Where a column begins, in the cells for time_ns and position; one of them is unknown. */
ebb_cell ebb_time_cell(const ebb_axis *axis, size_t column);
ebb_cell ebb_position_cell(const ebb_axis *axis, size_t column);

/* Sets NAME_end, and NAME_measure, which style.gp reads. */
void ebb_figure_set_axis(ebb_figure *figure, const char *name, const ebb_axis *axis);
void ebb_figure_set_x(ebb_figure *figure, const char *name, const ebb_axis *axis, int64_t x);

/* A sentence for a caption, with a space before it, if the axis needs explaining; else "". */
const char *ebb_axis_note(const ebb_trace *trace, const ebb_axis *axis);

/* The value holds from `x` until the next one is added. */
void ebb_curve_add(ebb_curve *curve, int64_t x, int64_t bytes, uint32_t moment);
void ebb_curve_finish(ebb_curve *curve);

/* The load of a whole trace, whose moments are events. */
void ebb_curve_of_trace(const ebb_trace *trace, ebb_curve *curve);

/* The resident bytes of one simulated step, whose moments are ticks. With no plan, the step is as
 * recorded. */
void ebb_curve_of_step(const ebb_report *report, const ebb_plan *plan, ebb_curve *curve);

#endif
