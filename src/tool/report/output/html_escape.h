/* Escapes untrusted text for HTML and SVG, and embeds gnuplot's SVG in a page. Write errors are
 * left in the FILE. */
#ifndef EBB_TOOL_REPORT_OUTPUT_HTML_ESCAPE_H
#define EBB_TOOL_REPORT_OUTPUT_HTML_ESCAPE_H

#include <stdio.h>

/* A copy with '?' for each control character, and for each byte that is not UTF-8 that XML allows.
 * Release with free. */
char *ebb_xml_safe_text(const char *text);

/* Safe in an element's content or a quoted attribute. */
void ebb_html_put_escaped(const char *text, FILE *file);

/* Copies gnuplot's SVG, from its root element on, into a page. Its ids get a prefix, since each
 * picture has the same ones, and its titles, which would be tooltips, are left out. */
void ebb_html_put_svg(const char *root, const char *prefix, FILE *file);

#endif
