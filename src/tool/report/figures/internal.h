/* For the files that make figures. */
#ifndef EBB_TOOL_REPORT_FIGURES_INTERNAL_H
#define EBB_TOOL_REPORT_FIGURES_INTERNAL_H

#include "tool/report/figures/embed_file.h"
#include "tool/report/figures/figure.h"

bool ebb_make_tradeoff(const ebb_report *report, ebb_figure *figure);
bool ebb_make_footprints(const ebb_report *report, ebb_figure *figure);
bool ebb_make_memory(const ebb_report *report, ebb_figure *figure);
bool ebb_make_top_sites(const ebb_report *report, ebb_figure *figure);
bool ebb_make_segments(const ebb_report *report, ebb_figure *figure);
bool ebb_make_pool_map(const ebb_report *report, ebb_figure *figure);
bool ebb_make_plan_map(const ebb_report *report, ebb_figure *figure);
bool ebb_make_lanes(const ebb_report *report, ebb_figure *figure);

/* Chooses a unit that suits so many bytes, and returns the sheet for the data. */
ebb_sheet *ebb_figure_begin(ebb_figure *figure, uint64_t scale_bytes, const ebb_column *columns,
                            size_t width);
#define EBB_FIGURE(figure, scale_bytes, columns)                                                   \
    ebb_figure_begin(figure, scale_bytes, columns, EBB_LENGTH(columns))

/* Variables for the script. This is the only way by which text reaches it, and any text may. */
void ebb_set_text(ebb_figure *figure, const char *name, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void ebb_set_number(ebb_figure *figure, const char *name, double value);

/* Sets NAME in the figure's unit, and NAME_text. */
void ebb_set_size(ebb_figure *figure, const char *name, uint64_t bytes);

/* NAME_1 and so on, which a script reads as item('NAME', 1). */
ebb_text ebb_item(const char *name, size_t number);

/* The winner, or else the nearest there is to one; NULL if nothing was compared. */
const ebb_strategy_result *ebb_shown_result(const ebb_report *report);

/* False for a snapshot of one moment. */
static inline bool ebb_has_history(const ebb_trace *trace) {
    return trace->blocks.count && trace->events.count > trace->history.initial_blocks;
}

#endif
