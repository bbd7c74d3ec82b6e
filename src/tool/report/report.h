/* The output of `ebbtide report` and `ebbtide plan`: the planner's results as a verdict and tables,
 * in text or JSON. Write errors are left in the FILE. */
#ifndef EBB_TOOL_REPORT_REPORT_H
#define EBB_TOOL_REPORT_REPORT_H

#include "tool/allocators/torch_advice.h"
#include "tool/alternatives/alternatives.h"
#include "tool/batches/largest_batch.h"
#include "tool/report/profile/profile.h"
#include "tool/report/ranks.h"

#include <stdio.h>

/* How the recorded steps after the first would fare under the winning plan. */
typedef struct {
    uint64_t count, on_plan; /* the count is 0 if they were not tried */
    int64_t paging_ns;       /* the mean time that paging adds to the planned step */
} ebb_recorded_steps;

/* More than gradient checkpointing usually costs. */
#define EBB_MAX_SENSIBLE_SLOWDOWN_PERCENT 50

typedef struct {
    const char *input; /* the path, as given */
    const ebb_analyzed_trace *analyzed;
    const ebb_planner_config *config;
    const ebb_comparison *comparison; /* NULL, like the config, if the trace has only times */
    const char *link_origin;          /* "given", "measured" or "assumed" */
    const char *next_command;         /* for a plan; may be NULL */
    const ebb_rank_set *job;          /* may be NULL */
    ebb_recorded_steps recorded;      /* for a plan */
    /* In the `report` command: */
    const ebb_profile *profile;
    const ebb_advice *advice;
    const ebb_document *document;
    bool all; /* every result and table */
    const ebb_alternatives *alternatives;
    const ebb_largest_batch *largest_batch; /* with --batches, which compares no strategies */
} ebb_report;

/* One line: what fits and at what cost, or else the lowest budget that would. Release with free. */
char *ebb_verdict(const ebb_report *report);

/* The same as a sentence. */
void ebb_add_outcome(const ebb_report *report, ebb_lines *verdict);

/* Fills an empty document, except for its next command. */
void ebb_report_document(const ebb_report *report, const char *command, ebb_document *document);

/* The same for a trace that has only times. */
void ebb_timings_document(const ebb_report *report, const char *command, ebb_document *document);

/* Individual sections. The verdict reads the tables, so add those first. */
void ebb_add_strategy_tables(const ebb_report *report, ebb_table_list *tables);
void ebb_add_swap_tables(const ebb_report *report, ebb_table_list *tables);
void ebb_add_rebuild_tables(const ebb_report *report, ebb_table_list *tables);
void ebb_add_verdict(const ebb_report *report, ebb_document *document);
void ebb_add_origin(const char *command, ebb_facts *facts);
void ebb_add_remedies(const ebb_report *report, ebb_lines *list);
void ebb_add_plan_notes(const ebb_report *report, ebb_lines *notes);

/* Whether the user asked about strategies, with --all, --with, --swap or --place. */
bool ebb_shows_strategies(const ebb_report *report);

/* NULL unless the report has simulated this other way to save memory. */
static inline const ebb_alternative *ebb_simulated(const ebb_report *report,
                                                   ebb_alternative_kind kind) {
    return report->alternatives ? ebb_alternative_of(report->alternatives, kind) : NULL;
}

/* Whether the trace is of a PyTorch program. */
bool ebb_uses_torch(const ebb_trace *trace);

/* The winner; else the best result that fits, of any kind; else NULL. */
const ebb_strategy_result *ebb_best_fitting_result(const ebb_comparison *comparison);

/* The time that a plan adds to a step, as a percentage of the program's own. */
static inline double ebb_slowdown_percent(const ebb_plan *plan) {
    return ebb_percent((uint64_t)ebb_added_ns(plan), (uint64_t)ebb_original_cycle(plan)->step_ns);
}

/* Whether PyTorch's own allocator meets the limit, as it is or with some setting. */
bool ebb_setting_is_enough(const ebb_report *report);

/* The PYTORCH_CUDA_ALLOC_CONF setting to recommend, or NULL. */
const ebb_torch_setting *ebb_suggested_setting(const ebb_report *report);

char *ebb_link_text(const ebb_report *report); /* release with free */

void ebb_report_text(const ebb_report *report, FILE *file);
void ebb_report_json(const ebb_report *report, FILE *file);

/* These need a winner. */
void ebb_plan_text(const ebb_report *report, FILE *file);
void ebb_plan_json(const ebb_report *report, FILE *file);

#endif
