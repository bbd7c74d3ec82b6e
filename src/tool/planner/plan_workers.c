#include "tool/planner/plan_workers.h"

#include "tool/planner/plan_cycle.h"
#include "tool/planner/plan_parts.h"

typedef struct {
    const ebb_analyzed_trace *analyzed;
    const ebb_planner_config *config;
    ebb_planner_config share; /* for one worker */
    uint64_t *budgets_bytes;  /* the budgets in `share` */
    uint64_t *taken_bytes;    /* by budget: the shared blocks, and the kinds planned so far */
    uint64_t host_bytes;      /* of those kinds, at the first budget */
    double load_bytes;        /* of the workers not yet planned */
    ebb_plan *rest;
    bool timed_out;
} worker_planner;

/* Each worker gets a share of what is left, in proportion to its load. Budgets must stay
 * increasing, and 0 means no budget. */
static void divide_budgets(worker_planner *w, const ebb_part *part) {
    double load_bytes = (double)part->subtrace.trace.peak_load_bytes;
    uint64_t above = UINT64_MAX;
    for (size_t i = w->config->budget_count; i-- > 0 && w->config->budgets_bytes[i];) {
        uint64_t left_bytes = w->config->budgets_bytes[i];
        left_bytes -= EBB_MIN(w->taken_bytes[i], left_bytes);
        uint64_t bytes = EBB_MIN((uint64_t)((double)left_bytes * (load_bytes / w->load_bytes)),
                                 left_bytes / part->usage.workers);
        above = w->budgets_bytes[i] = EBB_MAX(EBB_MIN(bytes, above - 1), i + 1);
    }
    w->load_bytes -= load_bytes * part->usage.workers;
}

static size_t budget_index(const worker_planner *w, const ebb_strategy_result *result) {
    size_t index = 0;
    while (w->budgets_bytes[index] != result->plan.budget_bytes)
        index++;
    return index;
}

/* A smaller kind of worker that cannot meet its share takes what it needs. */
static ebb_status plan_smaller_kind(worker_planner *w, const ebb_part *part, ebb_error *err) {
    ebb_cycle *cycle = ebb_part_new_cycle(w->analyzed, part);
    ebb_analyzed_trace view = ebb_part_view(w->analyzed, part, cycle);
    ebb_planner_config own = w->share;
    own.winner_only = own.budget_count == 1;
    own.time_limit_ns /= 2 * (int64_t)w->analyzed->parts.list.count;
    divide_budgets(w, part);
    ebb_comparison found;
    ebb_status status = ebb_plan_cycle(&view, &own, &found, err);
    if (own.winner_only && !found.winner && found.results.count) {
        *w->budgets_bytes = found.results.at->plan.footprint_bytes;
        ebb_comparison_free(&found);
        status = ebb_plan_cycle(&view, &own, &found, err);
    }
    EBB_EACH (result, found.results)
        if (result == found.results.at || result[-1].plan.budget_bytes != result->plan.budget_bytes)
            w->taken_bytes[budget_index(w, result)] +=
                part->usage.workers * result->plan.footprint_bytes;
    w->host_bytes += found.winner ? part->usage.workers * found.winner->plan.host_bytes : 0;
    w->timed_out |= found.timed_out;
    ebb_plan *rest = w->rest;
    *ebb_append_winner(&w->rest, &found, cycle) = rest;
    return status;
}

/* Scales one worker's memory to the whole process. Times and bytes copied stay per worker step. */
static void scale_to_all_workers(const worker_planner *w, ebb_strategy_result *result) {
    ebb_plan *plan = &result->plan;
    size_t index = budget_index(w, result);
    uint64_t workers = w->analyzed->cycle.usage.workers, taken_bytes = w->taken_bytes[index];
    plan->cycle = &w->analyzed->cycle;
    plan->budget_bytes = w->config->budgets_bytes[index];
    plan->footprint_bytes = taken_bytes + workers * plan->footprint_bytes;
    plan->load_bytes = taken_bytes + workers * plan->load_bytes;
    plan->bound_bytes = taken_bytes + workers * plan->bound_bytes;
    plan->host_bytes = w->host_bytes + workers * plan->host_bytes;
}

static void divide_host(const ebb_parts *parts, ebb_planner_config *config) {
    uint64_t workers = 0;
    EBB_EACH (part, parts->list)
        workers += part->usage.workers;
    workers = EBB_MAX(workers, 1);
    ebb_share_link(&config->link, workers);
    config->host_budget_bytes /= config->host_budget_bytes == UINT64_MAX ? 1 : workers;
}

ebb_status ebb_plan_workers(const ebb_analyzed_trace *analyzed, const ebb_planner_config *config,
                            ebb_comparison *out, ebb_error *err) {
    const ebb_parts *parts = &analyzed->parts;
    worker_planner w = {analyzed, config, *config, EBB_NEW(uint64_t, config->budget_count),
                        .taken_bytes = EBB_NEW(uint64_t, config->budget_count)};
    w.share.budgets_bytes = w.budgets_bytes;
    w.share.recompute = false;
    divide_host(parts, &w.share);
    for (size_t i = 0; i < config->budget_count; i++)
        w.taken_bytes[i] = parts->shared_bytes;
    EBB_EACH (part, parts->list)
        w.load_bytes += (double)part->subtrace.trace.peak_load_bytes * part->usage.workers;
    ebb_status status = EBB_OK;
    for (size_t i = parts->list.count - 1; i && status == EBB_OK; i--)
        status = plan_smaller_kind(&w, &parts->list.at[i], err);
    divide_budgets(&w, parts->list.at);
    w.share.time_limit_ns /= parts->list.count > 1 ? 2 : 1;
    ebb_analyzed_trace view = ebb_part_view(analyzed, parts->list.at, &analyzed->cycle);
    if (status == EBB_OK)
        status = ebb_plan_cycle(&view, &w.share, out, err);
    EBB_EACH (result, out->results)
        scale_to_all_workers(&w, result);
    out->timed_out |= w.timed_out;
    if (out->winner)
        ebb_winning_plan(out)->next = w.rest;
    else
        ebb_plan_free(&(ebb_plan){.next = w.rest});
    free(w.budgets_bytes);
    free(w.taken_bytes);
    return status;
}
