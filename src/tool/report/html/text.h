/* Writes text for an HTML page, with markup that controls where a narrow screen breaks lines. It is
 * escaped as by ebb_html_put_escaped. */
#ifndef EBB_TOOL_REPORT_HTML_TEXT_H
#define EBB_TOOL_REPORT_HTML_TEXT_H

#include <stdio.h>

/* A number stays with its unit, and an option with its dashes. */
void ebb_html_put_text(const char *text, FILE *file);

/* Wraps all but the last directory of a path in a span, which the page dims or hides. */
void ebb_html_put_path(const char *text, FILE *file);

#endif
