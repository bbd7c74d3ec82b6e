/* Pictures, and the page that holds them. Write errors are left in the FILE. */
#ifndef EBB_REPORT_FIGURE_H
#define EBB_REPORT_FIGURE_H

#include "report/report.h"

/* The gnuplot script, data included, that draws memory over time. */
void ebb_figure_script(const ebb_report *report, FILE *file);

/* Draws it as "svg", "png" or "pdf". */
ebb_status ebb_figure_draw(const ebb_report *report, const char *format, FILE *file,
                           ebb_error *err);

/* One offline page. Without gnuplot it has a note in place of the figure. */
void ebb_comparison_html(const ebb_report *report, FILE *file);

#endif
