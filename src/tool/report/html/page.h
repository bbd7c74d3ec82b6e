/* Writes a report as one self-contained HTML page. Write errors are left in the FILE. */
#ifndef EBB_TOOL_REPORT_HTML_PAGE_H
#define EBB_TOOL_REPORT_HTML_PAGE_H

#include "tool/report/figures/figure.h"

/* The page has no script and fetches nothing. `figures` is indexed like ebb_figure_types, and empty
 * where there is none. Without gnuplot the page has a note instead, which also goes to standard
 * error. */
void ebb_report_html(const ebb_report *report, const ebb_figure *figures, FILE *file);

/* Writes one table of the page. */
void ebb_table_html(const ebb_table *table, FILE *file);

#endif
