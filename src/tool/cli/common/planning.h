/* Runs the planner for a command: holds its options, reads its inputs, and keeps the results for
 * printing. Used by `report`, `plan`, `export` and the plan helper. */
#ifndef EBB_TOOL_CLI_COMMON_PLANNING_H
#define EBB_TOOL_CLI_COMMON_PLANNING_H

#include "tool/cli/common/rank_inputs.h"
#include "tool/planner/external_plan.h"
#include "tool/report/report.h"

/* A size, or a fraction of the peak load. */
typedef struct {
    uint64_t bytes;
    double fraction;
} ebb_budget_value;

typedef struct {
    ebb_common_options common; /* first, so that the shared parsers can cast to it */
    ebb_planner_config config;
    ebb_budget_value budget[3]; /* from, to, step */
    size_t budget_parts;
    bool slowdown_given, recompute_given;
    EBB_VEC(char *) given_args; /* the options that a suggested `plan` command must repeat */
    EBB_VEC(uint64_t) budgets_bytes;
    EBB_VEC(ebb_external_plan) external;
    ebb_rank_set job;
    ebb_analyzed_trace analyzed; /* of the worst rank */
    ebb_comparison comparison;
    ebb_report report;
} ebb_planning;

/* Analyzes the trace already loaded, and completes the config for it. */
ebb_status ebb_planning_prepare(ebb_planning *planning, ebb_error *err);

/* Does that, runs the planner, and fills in the comparison and the report. If only
 * one plan is wanted, one given by --with replaces ours. */
ebb_status ebb_planning_compare(ebb_planning *planning, ebb_error *err);

/* Reads the inputs, then does the same. */
ebb_status ebb_planning_run(ebb_planning *planning, ebb_error *err);

/* Returns EBB_NO_FIT, with a message that gives the lowest possible budget. */
ebb_status ebb_planning_fail_no_fit(const ebb_planning *planning, ebb_error *err);
void ebb_planning_free(ebb_planning *planning);

#endif
