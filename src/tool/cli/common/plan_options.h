/* What `report`, `plan` and `export` share: their options, and the comparison that follows. */
#ifndef EBB_TOOL_CLI_COMMON_PLAN_OPTIONS_H
#define EBB_TOOL_CLI_COMMON_PLAN_OPTIONS_H

#include "tool/cli/common/rank_inputs.h"
#include "tool/planner/external_plan.h"

/* A size, or a fraction of the peak load. */
typedef struct {
    uint64_t bytes;
    double fraction;
} ebb_amount;

typedef struct {
    ebb_analysis common; /* first, so that ebb_parse_analysis can take this for it */
    ebb_planner_config request;
    ebb_amount budget[3]; /* from, to, step */
    size_t budget_parts;
    bool slowdown_given;
    EBB_VEC(char *) repeated; /* the options that a suggested `plan` command must repeat */
    EBB_VEC(uint64_t) budgets_bytes;
    EBB_VEC(ebb_external_plan) outside;
    ebb_rank_set job;
    ebb_analyzed_trace study; /* of its worst rank */
    ebb_comparison comparison;
    ebb_report report;
} ebb_planning;

/* Takes an ebb_planning that is all zeros, and has ebb_input_parser as its own child. */
extern const struct argp ebb_planning_parser;

/* Fills in the comparison and the report, for the trace that is in the study. Where only one plan
 * is wanted, an outside plan takes the place of ours. */
ebb_status ebb_planning_compare(ebb_planning *planning, ebb_error *err);

/* Reads the input first. */
ebb_status ebb_planning_run(ebb_planning *planning, ebb_error *err);

/* Says why nothing fits. */
ebb_status ebb_planning_fail_no_fit(const ebb_planning *planning, ebb_error *err);
void ebb_planning_free(ebb_planning *planning);

#endif
