#include "tool/planner/plan_parts.h"

#include "tool/planner/plan_cycle.h"

#include <math.h>

enum { ROUNDING_DIVISOR = 128 }; /* padding below 1/this fits in a plan's spare pages */

static ebb_analyzed_trace part_view(const ebb_analyzed_trace *analyzed, const ebb_part *part,
                                    const ebb_cycle *cycle) {
    ebb_analyzed_trace view = {*ebb_part_trace(&analyzed->trace, part), part->steps, *cycle,
                               .why_no_swaps = analyzed->why_no_swaps};
    view.cycle.swap_scanned = view.swap_scanned = analyzed->swap_scanned;
    view.cycle.max_footprint_bytes = analyzed->cycle.max_footprint_bytes;
    if (!part->usage.workers) { /* the first part already covers set-up */
        view.trace.peak_load_bytes = ebb_cycle_peak_bytes(cycle);
        view.steps.kind = EBB_STEPS_NONE;
    }
    return view;
}

static ebb_cycle *new_cycle(const ebb_analyzed_trace *analyzed, const ebb_part *part) {
    ebb_cycle *cycle = EBB_NEW(ebb_cycle, 1);
    ebb_part_build_cycle(&analyzed->trace, part, cycle);
    return cycle;
}

static ebb_plan **append_winner(ebb_plan **end, ebb_comparison *comparison, ebb_cycle *cycle) {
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

static bool is_live_in(const ebb_cycle *cycle, const ebb_cycle_block *block) {
    return block->life == EBB_LIFE_PERSISTENT || block->death_tick > cycle->tick_count;
}

/* The runtime gives whole pages to every live-in block of a size that any part swaps. So a variant
 * must count the padding for the first part's sizes, and may not swap further sizes that need much
 * padding. Returns the padding. */
static uint64_t match_page_rounding(const ebb_plan *first, ebb_cycle *cycle) {
    ebb_map paged = {0};
    uint64_t padding_bytes = 0;
    EBB_EACH (swap, first->swaps)
        if (is_live_in(first->cycle, &first->cycle->blocks.at[swap->block]))
            ebb_map_put(&paged, first->cycle->blocks.at[swap->block].size_bytes, 1);
    EBB_EACH (block, cycle->blocks) {
        uint64_t size_bytes = block->size_bytes;
        uint64_t waste_bytes = ebb_round_up(size_bytes, cycle->page_bytes) - size_bytes;
        if (ebb_map_get(&paged, size_bytes) == EBB_NONE)
            block->unswappable |=
                is_live_in(cycle, block) && waste_bytes > size_bytes / ROUNDING_DIVISOR;
        else if (block->life == EBB_LIFE_PERSISTENT)
            padding_bytes += waste_bytes;
    }
    ebb_map_free(&paged);
    return padding_bytes;
}

/* A variant that has no plan within the first part's limit runs with paging. */
ebb_status ebb_plan_variants(const ebb_analyzed_trace *analyzed, const ebb_planner_config *config,
                             ebb_comparison *out, ebb_error *err) {
    ebb_planner_config own = *config;
    own.time_limit_ns -= own.time_limit_ns / 4;
    EBB_TRY(ebb_plan_cycle(analyzed, &own, out, err));
    if (!out->winner)
        return EBB_OK;
    ebb_plan *first = ebb_winning_plan(out), **end = &first->next;
    uint64_t limit_bytes = EBB_MAX(first->budget_bytes, first->footprint_bytes), budget_bytes;
    own.time_limit_ns = config->time_limit_ns / 4 / (int64_t)analyzed->parts.list.count;
    own.budgets_bytes = &budget_bytes;
    own.max_slowdown = INFINITY;
    own.winner_only = true;
    EBB_EACH (part, analyzed->parts.list) {
        ebb_cycle *cycle = new_cycle(analyzed, part);
        uint64_t padding_bytes =
            ebb_is_recording(cycle->source) ? match_page_rounding(first, cycle) : 0;
        budget_bytes = limit_bytes - EBB_MIN(padding_bytes, limit_bytes - 1);
        ebb_analyzed_trace view = part_view(analyzed, part, cycle);
        ebb_comparison found;
        ebb_status status = ebb_plan_cycle(&view, &own, &found, err);
        if (found.winner) {
            const ebb_plan *plan = &found.winner->plan;
            first->footprint_bytes =
                EBB_MAX(first->footprint_bytes, plan->footprint_bytes + padding_bytes);
            first->host_bytes = EBB_MAX(first->host_bytes, plan->host_bytes);
        }
        out->timed_out |= found.timed_out;
        end = append_winner(end, &found, cycle);
        EBB_TRY(status);
    }
    return EBB_OK;
}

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
    ebb_cycle *cycle = new_cycle(w->analyzed, part);
    ebb_analyzed_trace view = part_view(w->analyzed, part, cycle);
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
    *append_winner(&w->rest, &found, cycle) = rest;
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
    ebb_analyzed_trace view = part_view(analyzed, parts->list.at, &analyzed->cycle);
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
