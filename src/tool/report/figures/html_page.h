/* The report as a page. Write errors are left in the FILE. */
#ifndef EBB_TOOL_REPORT_FIGURES_HTML_PAGE_H
#define EBB_TOOL_REPORT_FIGURES_HTML_PAGE_H

#include "tool/report/figures/figure.h"

/* One file that needs nothing else and runs no script. The figures are by ebb_drawings, empty where
 * there is none. Without gnuplot a note stands in for them, and is also said on standard error. */
void ebb_report_html(const ebb_report *report, const ebb_figure *figures, FILE *file);

/* A part of it. */
void ebb_sheet_html(const ebb_sheet *sheet, FILE *file);

#endif
