/* What `report` and `plan` say of a comparison. Write errors are left in the FILE. */
#ifndef EBB_TOOL_REPORT_REPORT_H
#define EBB_TOOL_REPORT_REPORT_H

#include "tool/allocators/torch_advice.h"
#include "tool/report/profile/profile.h"
#include "tool/report/ranks.h"

#include <stdio.h>

typedef struct {
    const char *input; /* the path, as given */
    const ebb_analyzed_trace *study;
    const ebb_planner_config *request;
    const ebb_comparison *comparison; /* NULL, like the request, if the trace has only times */
    const char *link_origin;          /* "given", "measured" or "assumed" */
    const char *next_command;         /* for a plan; may be NULL */
    const ebb_rank_set *job;          /* may be NULL */
    /* In the `report` command: */
    const ebb_profile *profile;
    const ebb_advice *advice;
    const ebb_brief *brief;
    bool all; /* every result and table */
} ebb_report;

/* One line: what fits and at what cost, or else the lowest budget that would. Release with free. */
char *ebb_verdict(const ebb_report *report);

/* The same as a sentence. */
void ebb_add_outcome(const ebb_report *report, ebb_lines *verdict);

/* Fills an empty brief, but for its next command. */
void ebb_report_brief(const ebb_report *report, const char *command, ebb_brief *brief);

/* The same for a trace that has only times. */
void ebb_times_brief(const ebb_report *report, const char *command, ebb_brief *brief);

/* Its parts. The verdict goes by the sheets. */
void ebb_add_result_sheets(const ebb_report *report, ebb_sheets *sheets);
void ebb_add_swap_sheets(const ebb_report *report, ebb_sheets *sheets);
void ebb_add_verdict(const ebb_report *report, ebb_brief *brief);
void ebb_add_plan_notes(const ebb_report *report, ebb_lines *notes);

/* The winner; else the best result that fits, of any kind; else NULL. */
const ebb_strategy_result *ebb_leading_result(const ebb_comparison *comparison);

/* Whether PyTorch's own allocator, with some setting or as it is, meets the limit. */
bool ebb_setting_is_enough(const ebb_report *report);

/* The setting that is worth typing, or NULL. */
const ebb_torch_setting *ebb_suggested_setting(const ebb_report *report);

char *ebb_link_text(const ebb_report *report); /* release with free */

void ebb_comparison_text(const ebb_report *report, FILE *file);
void ebb_comparison_json(const ebb_report *report, FILE *file);

/* These need a winner. */
void ebb_plan_text(const ebb_report *report, FILE *file);
void ebb_plan_json(const ebb_report *report, FILE *file);

#endif
