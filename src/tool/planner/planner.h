/* Joins every selection strategy with every placement, and picks the winner. */
#ifndef EBB_TOOL_PLANNER_PLANNER_H
#define EBB_TOOL_PLANNER_PLANNER_H

#include "tool/plan/plan.h"
#include "tool/steps/job_parts.h"

#define EBB_SCANNED_ADVICE                                                                         \
    "are used by launches for which only a scan of their arguments vouches; --swap-scanned lets "  \
    "a plan swap them"

/* A trace with what has been worked out from it. */
typedef struct {
    ebb_trace trace;
    ebb_steps steps;
    ebb_cycle cycle;   /* with workers, this and the steps are those of one of the first kind */
    bool swap_scanned; /* set beforehand */
    char *why_no_swaps;
    uint64_t scanned_bytes;  /* of the blocks that stay only because they were scanned */
    uint64_t oom_need_bytes; /* if the trace ends out of memory, the load with the failed request */
    ebb_parts parts;
} ebb_analyzed_trace;

void ebb_analyzed_trace_init(ebb_analyzed_trace *study); /* from its trace */
void ebb_analyzed_trace_free(ebb_analyzed_trace *study);

/* Why only placement can be planned, or NULL. */
const char *ebb_why_no_swaps(const ebb_analyzed_trace *study);

typedef struct {
    const uint64_t *budgets_bytes; /* rising; a single 0 asks for the smallest plan */
    size_t budget_count;
    double max_slowdown; /* a fraction; may be infinite */
    uint64_t host_budget_bytes, seed;
    int64_t time_limit_ns;
    ebb_link link;
    const char *swap, *place; /* NULL for all; or for the search, if only the winner is wanted */
    bool winner_only;         /* leaves out baselines and whatever cannot win */
    /* Only the C tests set this. If not 0, it sizes the search in place of the time limit, so that
     * a short search can have a deadline that no slow machine reaches. */
    int64_t work_ns;
} ebb_planner_config;

typedef struct {
    ebb_plan plan;          /* validated; only the comparison's winner keeps its places */
    bool fits;              /* if not, the plan is the nearest that the strategy came */
    int64_t stall_bound_ns; /* no plan within its budget stalls less; -1 without one that it fits */
    bool baseline;          /* an online allocator: figures, but nothing to run */
    bool external; /* given with --with, under its swap_name: scored, but never the winner */
} ebb_strategy_result;

/* The published strategies that a report leaves out, since they would far outlast its limit. */
typedef struct {
    bool selectors, placers;
} ebb_skipped_strategies;

typedef struct {
    ebb_skipped_strategies omitted;
    EBB_VEC(ebb_strategy_result) results; /* by budget, then best first */
    const ebb_strategy_result
        *winner; /* the best plan at the lowest budget that has one, or NULL */
    bool timed_out;
} ebb_comparison;

/* Fails on an unknown name. The results borrow the study. At a single budget, the winner has the
 * job's further parts. */
ebb_status ebb_compare_strategies(const ebb_analyzed_trace *study,
                                  const ebb_planner_config *request, ebb_comparison *comparison,
                                  ebb_error *err);
void ebb_comparison_free(ebb_comparison *comparison);

/* Of the plans, fitting or not, the one with the smallest footprint; NULL if there are none. */
const ebb_strategy_result *ebb_smallest_result(const ebb_comparison *comparison);

#endif
