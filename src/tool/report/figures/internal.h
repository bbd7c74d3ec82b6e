/* For the files that each make one figure: their entry points, and helpers that pass data and
 * variables to a gnuplot script. */
#ifndef EBB_TOOL_REPORT_FIGURES_INTERNAL_H
#define EBB_TOOL_REPORT_FIGURES_INTERNAL_H

#include "tool/report/figures/embed_file.h"
#include "tool/report/figures/figure.h"

bool ebb_tradeoff_figure(const ebb_report *report, ebb_figure *figure);
bool ebb_footprints_figure(const ebb_report *report, ebb_figure *figure);
bool ebb_memory_figure(const ebb_report *report, ebb_figure *figure);
bool ebb_top_sites_figure(const ebb_report *report, ebb_figure *figure);
bool ebb_segments_figure(const ebb_report *report, ebb_figure *figure);
bool ebb_pool_map_figure(const ebb_report *report, ebb_figure *figure);
bool ebb_plan_map_figure(const ebb_report *report, ebb_figure *figure);
bool ebb_copy_timeline_figure(const ebb_report *report, ebb_figure *figure);

/* Chooses a unit that suits `scale_bytes`, and returns the table for the data. */
ebb_table *ebb_figure_begin(ebb_figure *figure, uint64_t scale_bytes, const ebb_column *columns,
                            size_t width);
#define EBB_BEGIN_FIGURE(figure, scale_bytes, columns)                                             \
    ebb_figure_begin(figure, scale_bytes, columns, EBB_LENGTH(columns))

/* These set gnuplot variables. Text reaches a script only this way, and any text is safe. */
void ebb_figure_set_text(ebb_figure *figure, const char *name, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void ebb_figure_set_number(ebb_figure *figure, const char *name, double value);

/* Sets NAME in the figure's unit, and NAME_text. */
void ebb_figure_set_size(ebb_figure *figure, const char *name, uint64_t bytes);

/* NAME_1 and so on, which a script reads as item('NAME', 1). */
ebb_text ebb_indexed_name(const char *name, size_t number);

/* The winner, or else the smallest plan; NULL if nothing was compared. */
const ebb_strategy_result *ebb_shown_result(const ebb_report *report);

/* False for a snapshot of one moment. */
static inline bool ebb_has_history(const ebb_trace *trace) {
    return trace->blocks.count && trace->events.count > trace->history.initial_blocks;
}

#endif
