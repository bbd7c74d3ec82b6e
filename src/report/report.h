/* What the analysis commands print. Write errors are left in the FILE. */
#ifndef EBB_REPORT_REPORT_H
#define EBB_REPORT_REPORT_H

#include "planner/planner.h"
#include "report/brief.h"

#include <stdio.h>

typedef struct {
    const char *input; /* the path, as given */
    const ebb_study *study;
    const ebb_request *request;
    const ebb_comparison *comparison;
    const char *link_origin;  /* "given", "measured" or "assumed" */
    const char *next_command; /* to suggest; may be NULL */
    const ebb_brief *brief;   /* in the `report` command */
} ebb_report;

void ebb_profile_text(const char *input, const ebb_study *study, FILE *file);
void ebb_profile_json(const ebb_study *study, FILE *file);

/* One line: what fits and at what cost, or else the lowest budget that would. Release with free. */
char *ebb_verdict(const ebb_report *report);

void ebb_comparison_text(const ebb_report *report, FILE *file);
void ebb_comparison_json(const ebb_report *report, FILE *file);

/* These need a winner. */
void ebb_plan_text(const ebb_report *report, FILE *file);
void ebb_plan_json(const ebb_report *report, FILE *file);

/* Prints a line with control characters replaced, since a trace's text may be in it. */
void ebb_print_line(FILE *file, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* How the steps were found, and what to beware of. */
void ebb_print_notes(const ebb_study *study, FILE *file);

#endif
