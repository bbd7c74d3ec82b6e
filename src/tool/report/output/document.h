/* The content of a report (verdict, facts, tables and notes), before it is rendered as terminal
 * text, JSON or HTML. Any of its text may come from a trace, so renderers must escape it. */
#ifndef EBB_TOOL_REPORT_OUTPUT_DOCUMENT_H
#define EBB_TOOL_REPORT_OUTPUT_DOCUMENT_H

#include "tool/report/output/table.h"

typedef EBB_VEC(char *) ebb_lines;

typedef struct {
    const char *label;
    char *text;
} ebb_fact;

typedef EBB_VEC(ebb_fact) ebb_facts;

/* All zeros is empty. It owns its lines and texts. */
typedef struct {
    ebb_lines verdict; /* sentences; the first answers the question that was asked */
    enum { EBB_NEUTRAL, EBB_GOOD_NEWS, EBB_BAD_NEWS } tone;
    ebb_facts headline;    /* a few short figures, such as "Peak load": "651.1 MiB" */
    ebb_facts facts;       /* of the trace and the link */
    ebb_table_list tables; /* docs/commands.md lists them; some may have no rows */
    ebb_lines remedies;    /* what to try, in order */
    ebb_lines notes;       /* caveats */
    ebb_lines missing;     /* what this input cannot answer, and what would */
    char *next;            /* a command to type, or NULL */
    ebb_facts provenance;  /* what is needed to repeat the report */
} ebb_document;

void ebb_add_line(ebb_lines *lines, const char *format, ...) __attribute__((format(printf, 2, 3)));
void ebb_add_fact(ebb_facts *facts, const char *label, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void ebb_document_free(ebb_document *document);

#endif
