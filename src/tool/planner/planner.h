/* The planner's entry point: runs the requested selection strategies (what to swap) with the
 * requested placement strategies (where blocks go), and ranks the results. */
#ifndef EBB_TOOL_PLANNER_PLANNER_H
#define EBB_TOOL_PLANNER_PLANNER_H

#include "tool/plan/plan.h"
#include "tool/planner/analyzed_trace.h"

typedef struct {
    const uint64_t *budgets_bytes; /* increasing; a single 0 asks for the smallest plan */
    size_t budget_count;
    double max_slowdown; /* a fraction; may be infinite */
    uint64_t host_budget_bytes, seed;
    int64_t time_limit_ns;
    ebb_link link;
    const char *swap, *place; /* strategy names; NULL means all, or `search` if winner_only */
    bool winner_only;         /* skips the baselines and whatever cannot win */
    /* If not 0, it sets the search's amount of work instead of the time limit. The unit tests use
     * it to run a short search with a deadline that no slow machine reaches. */
    int64_t work_ns;
    bool recompute;     /* --recompute search */
    bool runnable_only; /* then nothing is recomputed in a recording without recipes */
    /* If over 1, the clock stops a search only after this many times its time limit. */
    int64_t deadline_factor;
} ebb_planner_config;

/* For a search that begins now. */
int64_t ebb_planner_deadline_ns(const ebb_planner_config *config);

typedef struct {
    ebb_plan plan;          /* validated; only the comparison's winner keeps its places */
    bool fits;              /* if not, the plan is the closest that the strategy came */
    int64_t stall_bound_ns; /* lower bound on the stall in its budget; -1 unless it fits one */
    int64_t added_bound_ns; /* with `recompute`: the same for stalls and replays together */
    bool baseline;          /* a model of an online allocator: numbers only, no plan to run */
    bool external;          /* given with --with and named by swap_name; never the winner */
} ebb_strategy_result;

/* The published strategies that a report skips because they would far exceed its time limit. */
typedef struct {
    bool selectors, placers;
} ebb_skipped_strategies;

typedef struct {
    ebb_skipped_strategies omitted;
    EBB_VEC(ebb_strategy_result) results; /* by budget, then best first */
    const ebb_strategy_result *winner;    /* the best at the lowest budget met, or NULL */
    bool timed_out;
} ebb_comparison;

/* Fails on an unknown strategy name. The results borrow the trace. With a single budget, the winner
 * includes the parts for other workers or step variants. */
ebb_status ebb_compare_strategies(const ebb_analyzed_trace *analyzed,
                                  const ebb_planner_config *config, ebb_comparison *comparison,
                                  ebb_error *err);
void ebb_comparison_free(ebb_comparison *comparison);

/* Why no block is rebuilt although the config allows it; or NULL. */
const char *ebb_why_no_rebuilds(const ebb_analyzed_trace *analyzed);

/* Our plan with the smallest footprint, whether or not it fits; NULL if there is none. */
const ebb_strategy_result *ebb_smallest_result(const ebb_comparison *comparison);

#endif
