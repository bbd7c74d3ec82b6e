/* A figure of a report: its data, and the gnuplot script that draws it. Write errors are left in
 * the FILE. */
#ifndef EBB_TOOL_REPORT_FIGURES_FIGURE_H
#define EBB_TOOL_REPORT_FIGURES_FIGURE_H

#include "tool/report/report.h"

/* Widths in CSS pixels. Under 500, a figure is laid out for a phone or for one column of a
 * paper. */
enum { EBB_SCREEN_WIDTH = 960, EBB_PAPER_WIDTH = 680, EBB_PHONE_WIDTH = 350 };

/* All zeros is empty. */
typedef struct {
    const char *title;
    char *caption;
    const char *script;
    /* One table, whose first column names a series. The script gets each series as a datablock of
     * the numbers that its rows have, with bytes in the figure's unit and times in ms. */
    ebb_table_list data;
    uint64_t unit_bytes;
    ebb_lines settings; /* gnuplot assignments */
} ebb_figure;

typedef struct {
    const char *name; /* of its files */
    /* False, with the figure left empty, if the input has nothing for it to show. */
    bool (*make)(const ebb_report *report, ebb_figure *figure);
} ebb_figure_type;

enum { EBB_MEMORY_FIGURE, EBB_FIGURE_TYPES = 8 };
extern const ebb_figure_type ebb_figure_types[EBB_FIGURE_TYPES];

void ebb_figure_free(ebb_figure *figure);

/* The script with its data. It needs no other file. */
void ebb_figure_script(const ebb_figure *figure, FILE *file);

/* Runs gnuplot. `format` is "svg", "png" or "pdf". */
ebb_status ebb_figure_draw(const ebb_figure *figure, const char *format, int width, FILE *file,
                           ebb_error *err);

#endif
