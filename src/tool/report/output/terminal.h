/* Briefs and sheets on a terminal. Control characters are replaced, since a trace's text may be in
 * any of them. Write errors are left in the FILE. */
#ifndef EBB_TOOL_REPORT_OUTPUT_TERMINAL_H
#define EBB_TOOL_REPORT_OUTPUT_TERMINAL_H

#include "tool/report/output/document.h"

#include <stdio.h>

void ebb_print_line(FILE *file, const char *format, ...) __attribute__((format(printf, 2, 3)));
void ebb_print_lines(const ebb_lines *lines, const char *prefix, FILE *file);
void ebb_print_facts(const ebb_facts *facts, FILE *file);

/* After a blank line; and the marked row, if it is not among the first. Accepts NULL. */
void ebb_print_sheet(const ebb_sheet *sheet, bool titled, size_t most_rows, FILE *file);

void ebb_print_missing(const ebb_brief *brief, FILE *file);

/* What `info` prints: everything, or after two inputs the difference. */
void ebb_print_profile(const ebb_brief *brief, size_t most_rows, FILE *file);

#endif
