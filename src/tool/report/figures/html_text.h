/* Text for a page, marked so that a narrow screen breaks it in the right places. It is escaped as
 * by ebb_put_escaped. */
#ifndef EBB_TOOL_REPORT_FIGURES_HTML_TEXT_H
#define EBB_TOOL_REPORT_FIGURES_HTML_TEXT_H

#include <stdio.h>

/* A number stays with its unit, and an option with its dashes. */
void ebb_put_prose(const char *text, FILE *file);

/* A path's directories, but for the last, are set apart so that they can be played down. */
void ebb_put_place(const char *text, FILE *file);

#endif
