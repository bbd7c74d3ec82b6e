#include "tool/planner/plan_parts.h"

#include "tool/planner/plan_cycle.h"

#include <math.h>

enum { ROUNDING_DIVISOR = 128 }; /* a waste that a plan's spare pages cover */

/* It borrows everything. */
static ebb_analyzed_trace view_of(const ebb_analyzed_trace *study, const ebb_part *part,
                                  const ebb_cycle *cycle) {
    ebb_analyzed_trace view = {*ebb_part_trace(&study->trace, part), part->steps, *cycle,
                               .why_no_swaps = study->why_no_swaps};
    view.cycle.swap_scanned = view.swap_scanned = study->swap_scanned;
    view.cycle.max_footprint_bytes = study->cycle.max_footprint_bytes;
    if (!part->usage.workers) { /* the first part covers set-up */
        view.trace.peak_load_bytes = ebb_cycle_peak_bytes(cycle);
        view.steps.kind = EBB_STEPS_NONE;
    }
    return view;
}

static ebb_cycle *new_cycle(const ebb_analyzed_trace *study, const ebb_part *part) {
    ebb_cycle *cycle = EBB_NEW(ebb_cycle, 1);
    ebb_part_build_cycle(&study->trace, part, cycle);
    return cycle;
}

/* Takes the cycle, and the winner's plan if there is one. Returns where the chain now ends. */
static ebb_plan **chain(ebb_plan **end, ebb_comparison *comparison, ebb_cycle *cycle) {
    if (comparison->winner) {
        ebb_plan *plan = ebb_winning_plan(comparison);
        *end = EBB_NEW(ebb_plan, 1);
        **end = *plan;
        (*end)->cycle = cycle;
        *plan = (ebb_plan){0};
        end = &(*end)->next;
    } else {
        ebb_cycle_free(cycle);
        free(cycle);
    }
    ebb_comparison_free(comparison);
    return end;
}

static bool survives(const ebb_cycle *cycle, const ebb_cycle_block *block) {
    return block->life == EBB_LIFE_PERSISTENT || block->death_tick > cycle->tick_count;
}

/* The runtime gives whole pages to every survivor of a size that any part swaps. So a further part
 * pays for the first part's sizes, and may not add costly ones. Returns what it pays. */
static uint64_t share_pages(const ebb_plan *first, ebb_cycle *cycle) {
    ebb_map paged = {0};
    uint64_t paid_bytes = 0;
    EBB_EACH (swap, first->swaps)
        if (survives(first->cycle, &first->cycle->blocks.at[swap->block]))
            ebb_map_put(&paged, first->cycle->blocks.at[swap->block].size_bytes, 1);
    EBB_EACH (block, cycle->blocks) {
        uint64_t size_bytes = block->size_bytes;
        uint64_t waste_bytes = ebb_round_up(size_bytes, cycle->page_bytes) - size_bytes;
        if (ebb_map_get(&paged, size_bytes) == EBB_NONE)
            block->unswappable |=
                survives(cycle, block) && waste_bytes > size_bytes / ROUNDING_DIVISOR;
        else if (block->life == EBB_LIFE_PERSISTENT)
            paid_bytes += waste_bytes;
    }
    ebb_map_free(&paged);
    return paid_bytes;
}

/* A shape that has no plan within the first part's limit is left to paging. */
ebb_status ebb_plan_variants(const ebb_analyzed_trace *study, const ebb_planner_config *request,
                             ebb_comparison *out, ebb_error *err) {
    ebb_planner_config own = *request;
    own.time_limit_ns -= own.time_limit_ns / 4;
    EBB_TRY(ebb_plan_cycle(study, &own, out, err));
    if (!out->winner)
        return EBB_OK;
    ebb_plan *first = ebb_winning_plan(out), **end = &first->next;
    uint64_t limit_bytes = EBB_MAX(first->budget_bytes, first->footprint_bytes), budget_bytes;
    own.time_limit_ns = request->time_limit_ns / 4 / (int64_t)study->parts.list.count;
    own.budgets_bytes = &budget_bytes;
    own.max_slowdown = INFINITY;
    own.winner_only = true;
    EBB_EACH (part, study->parts.list) {
        ebb_cycle *cycle = new_cycle(study, part);
        uint64_t paid_bytes = ebb_is_recording(cycle->source) ? share_pages(first, cycle) : 0;
        budget_bytes = limit_bytes - EBB_MIN(paid_bytes, limit_bytes - 1);
        ebb_analyzed_trace view = view_of(study, part, cycle);
        ebb_comparison found;
        ebb_status status = ebb_plan_cycle(&view, &own, &found, err);
        if (found.winner) {
            const ebb_plan *plan = &found.winner->plan;
            first->footprint_bytes =
                EBB_MAX(first->footprint_bytes, plan->footprint_bytes + paid_bytes);
            first->host_bytes = EBB_MAX(first->host_bytes, plan->host_bytes);
        }
        out->timed_out |= found.timed_out;
        end = chain(end, &found, cycle);
        EBB_TRY(status);
    }
    return EBB_OK;
}

typedef struct {
    const ebb_analyzed_trace *study;
    const ebb_planner_config *request;
    ebb_planner_config share; /* for one worker */
    uint64_t *budgets_bytes;  /* the share's */
    uint64_t *taken_bytes;    /* by budget: the shared blocks, and the kinds planned so far */
    uint64_t host_bytes;      /* of those kinds, at the first budget */
    double load_bytes;        /* of the workers not yet planned */
    ebb_plan *rest;
    bool timed_out;
} crew;

/* Each gets what is left in proportion to its load. Budgets must rise, and 0 means none. */
static void divide_budgets(crew *c, const ebb_part *part) {
    double load_bytes = (double)part->subtrace.trace.peak_load_bytes;
    uint64_t above = UINT64_MAX;
    for (size_t i = c->request->budget_count; i-- > 0 && c->request->budgets_bytes[i];) {
        uint64_t left_bytes = c->request->budgets_bytes[i];
        left_bytes -= EBB_MIN(c->taken_bytes[i], left_bytes);
        uint64_t bytes = EBB_MIN((uint64_t)((double)left_bytes * (load_bytes / c->load_bytes)),
                                 left_bytes / part->usage.workers);
        above = c->budgets_bytes[i] = EBB_MAX(EBB_MIN(bytes, above - 1), i + 1);
    }
    c->load_bytes -= load_bytes * part->usage.workers;
}

static size_t budget_index(const crew *c, const ebb_strategy_result *result) {
    size_t index = 0;
    while (c->budgets_bytes[index] != result->plan.budget_bytes)
        index++;
    return index;
}

/* A lesser kind that cannot meet its share takes what it needs. */
static ebb_status plan_lesser_kind(crew *c, const ebb_part *part, ebb_error *err) {
    ebb_cycle *cycle = new_cycle(c->study, part);
    ebb_analyzed_trace view = view_of(c->study, part, cycle);
    ebb_planner_config own = c->share;
    own.winner_only = own.budget_count == 1;
    own.time_limit_ns /= 2 * (int64_t)c->study->parts.list.count;
    divide_budgets(c, part);
    ebb_comparison found;
    ebb_status status = ebb_plan_cycle(&view, &own, &found, err);
    if (own.winner_only && !found.winner && found.results.count) {
        *c->budgets_bytes = found.results.at->plan.footprint_bytes;
        ebb_comparison_free(&found);
        status = ebb_plan_cycle(&view, &own, &found, err);
    }
    EBB_EACH (result, found.results)
        if (result == found.results.at || result[-1].plan.budget_bytes != result->plan.budget_bytes)
            c->taken_bytes[budget_index(c, result)] +=
                part->usage.workers * result->plan.footprint_bytes;
    c->host_bytes += found.winner ? part->usage.workers * found.winner->plan.host_bytes : 0;
    c->timed_out |= found.timed_out;
    ebb_plan *rest = c->rest;
    *chain(&c->rest, &found, cycle) = rest;
    return status;
}

/* From one worker's figures to the job's. Times and bytes moved stay those of a worker's step. */
static void scale(const crew *c, ebb_strategy_result *result) {
    ebb_plan *plan = &result->plan;
    size_t index = budget_index(c, result);
    uint64_t workers = c->study->cycle.usage.workers, taken_bytes = c->taken_bytes[index];
    plan->cycle = &c->study->cycle;
    plan->budget_bytes = c->request->budgets_bytes[index];
    plan->footprint_bytes = taken_bytes + workers * plan->footprint_bytes;
    plan->load_bytes = taken_bytes + workers * plan->load_bytes;
    plan->bound_bytes = taken_bytes + workers * plan->bound_bytes;
    plan->host_bytes = c->host_bytes + workers * plan->host_bytes;
}

static void share_link(const ebb_parts *parts, ebb_planner_config *request) {
    uint64_t workers = 0;
    EBB_EACH (part, parts->list)
        workers += part->usage.workers;
    workers = EBB_MAX(workers, 1);
    ebb_share_link(&request->link, workers);
    request->host_budget_bytes /= request->host_budget_bytes == UINT64_MAX ? 1 : workers;
}

ebb_status ebb_plan_workers(const ebb_analyzed_trace *study, const ebb_planner_config *request,
                            ebb_comparison *out, ebb_error *err) {
    const ebb_parts *parts = &study->parts;
    crew c = {study, request, *request, EBB_NEW(uint64_t, request->budget_count),
              .taken_bytes = EBB_NEW(uint64_t, request->budget_count)};
    c.share.budgets_bytes = c.budgets_bytes;
    share_link(parts, &c.share);
    for (size_t i = 0; i < request->budget_count; i++)
        c.taken_bytes[i] = parts->shared_bytes;
    EBB_EACH (part, parts->list)
        c.load_bytes += (double)part->subtrace.trace.peak_load_bytes * part->usage.workers;
    ebb_status status = EBB_OK;
    for (size_t i = parts->list.count - 1; i && status == EBB_OK; i--)
        status = plan_lesser_kind(&c, &parts->list.at[i], err);
    divide_budgets(&c, parts->list.at);
    c.share.time_limit_ns /= parts->list.count > 1 ? 2 : 1;
    ebb_analyzed_trace view = view_of(study, parts->list.at, &study->cycle);
    if (status == EBB_OK)
        status = ebb_plan_cycle(&view, &c.share, out, err);
    EBB_EACH (result, out->results)
        scale(&c, result);
    out->timed_out |= c.timed_out;
    if (out->winner)
        ebb_winning_plan(out)->next = c.rest;
    else
        ebb_plan_free(&(ebb_plan){.next = c.rest});
    free(c.budgets_bytes);
    free(c.taken_bytes);
    return status;
}
