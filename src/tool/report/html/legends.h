/* Explains the terms of the page's tables and figures to a reader who has not seen the manual. */
#ifndef EBB_TOOL_REPORT_HTML_LEGENDS_H
#define EBB_TOOL_REPORT_HTML_LEGENDS_H

#include <stdio.h>

/* Writes a paragraph for the table or figure of this name, if it needs one. */
void ebb_html_put_legend(const char *name, FILE *file);

#endif
