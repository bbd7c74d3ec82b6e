/* Bytes over time, thinned to a fixed number of columns. Each column keeps its highest value and
 * the moment of it, so the peak is never lost. */
#ifndef EBB_TOOL_REPORT_FIGURES_DOWNSAMPLE_H
#define EBB_TOOL_REPORT_FIGURES_DOWNSAMPLE_H

#include "tool/report/figures/internal.h"

enum { EBB_COLUMNS = 900 };

typedef enum { EBB_BY_TIME, EBB_BY_EVENT, EBB_BY_POSITION } ebb_measure;

/* From 0 to its length, over a stretch of a trace or over a step of a replay. */
typedef struct {
    ebb_measure measure;
    int64_t length;
    const ebb_event *events; /* NULL for a replay */
    ebb_event_range stretch;
} ebb_axis;

typedef struct {
    int64_t high_bytes, low_bytes;
    uint32_t moment; /* the first event or tick after which it was highest; never falling */
} ebb_sample;

/* Begin with the axis; the rest is zeros. */
typedef struct {
    ebb_axis axis;
    size_t count; /* columns begun */
    ebb_sample last, columns[EBB_COLUMNS];
} ebb_outline;

int64_t ebb_axis_at(const ebb_axis *axis, size_t event);
size_t ebb_column_at(const ebb_axis *axis, int64_t place);

/* Where a column begins, in the cells for time_ns and position; one of them is unknown. */
ebb_cell ebb_time_cell(const ebb_axis *axis, size_t column);
ebb_cell ebb_position_cell(const ebb_axis *axis, size_t column);

/* Sets NAME_end, and NAME_measure, which style.gp reads. */
void ebb_set_axis(ebb_figure *figure, const char *name, const ebb_axis *axis);
void ebb_set_place(ebb_figure *figure, const char *name, const ebb_axis *axis, int64_t place);

/* A sentence for a caption, with a space before it, if the axis needs explaining; else "". */
const char *ebb_axis_note(const ebb_trace *trace, const ebb_axis *axis);

/* The bytes hold from a place until the next is added. */
void ebb_outline_add(ebb_outline *outline, int64_t place, int64_t bytes, uint32_t moment);
void ebb_outline_finish(ebb_outline *outline);

/* The load of a whole trace, whose moments are events. */
void ebb_outline_trace(const ebb_trace *trace, ebb_outline *outline);

/* What is resident in a step of the replay, whose moments are ticks. */
void ebb_outline_step(const ebb_report *report, const ebb_swaps *swaps, ebb_outline *outline);

#endif
