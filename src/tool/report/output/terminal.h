/* Prints a report's lines and tables on a terminal. Control characters are replaced, since the text
 * may come from a trace. Write errors are left in the FILE. */
#ifndef EBB_TOOL_REPORT_OUTPUT_TERMINAL_H
#define EBB_TOOL_REPORT_OUTPUT_TERMINAL_H

#include "tool/report/output/document.h"

#include <stdio.h>

void ebb_print_line(FILE *file, const char *format, ...) __attribute__((format(printf, 2, 3)));
void ebb_print_lines(const ebb_lines *lines, const char *prefix, FILE *file);
void ebb_print_facts(const ebb_facts *facts, FILE *file);

/* Prints a blank line, the first `max_rows` rows, and the marked row. Accepts NULL. */
void ebb_print_table(const ebb_table *table, bool titled, size_t max_rows, FILE *file);

void ebb_print_missing(const ebb_document *document, FILE *file);

/* What `info` prints: everything, or after two inputs the difference. */
void ebb_print_profile(const ebb_document *document, size_t max_rows, FILE *file);

#endif
