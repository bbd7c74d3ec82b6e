#include "tool/planner/plan_cycle.h"

#include "base/parallel.h"
#include "base/progress.h"
#include "tool/evict/autoswap/limit_sweep.h"
#include "tool/evict/delay_offloads.h"
#include "tool/evict/rebuild/rebuild_search.h"
#include "tool/evict/search/search.h"
#include "tool/evict/swap_groups.h"
#include "tool/planner/result_ranking.h"
#include "tool/planner/strategy_filter.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    const ebb_analyzed_trace *analyzed;
    const ebb_planner_config *config;
    ebb_comparison *out;
    int64_t deadline_ns;
    ebb_goal *goals;                /* by budget */
    bool placers[EBB_PLACER_COUNT]; /* those that get results */
    bool swaps;                     /* some strategy that swaps is tried */
    ebb_bounds bounds;
    ebb_candidate_plan unswapped;
    EBB_VEC(ebb_layout) layouts; /* by result; borrowed from the pools */
    ebb_swap_groups groups;      /* the strategies that swap plan for its cycle */
    ebb_candidate_set swap_candidates;
    ebb_candidate_pool search, sweeps[EBB_SELECTOR_COUNT];
    bool rebuilds; /* the rebuild search is tried */
    ebb_rebuild_search rebuild_search;
} planner;

/* With no name given, `report` shows every strategy and `plan` shows the search. */
static bool is_shown(const planner *p, const char *filter, const char *name) {
    return ebb_filter_matches(!filter && p->config->winner_only ? EBB_SEARCH : filter, name);
}

static bool is_selector_shown(const planner *p, size_t index) {
    return !p->out->omitted.selectors && is_shown(p, p->config->swap, ebb_selectors[index]->name);
}

static void add_result(planner *p, ebb_goal goal, const char *swap, size_t placer,
                       const ebb_candidate_plan *candidate, ebb_rebuilds *rebuilds) {
    const ebb_cycle *cycle = rebuilds ? &rebuilds->cycle : &p->analyzed->cycle;
    ebb_layout layout = *ebb_candidate_plan_layout(candidate, placer);
    uint64_t need_bytes =
        EBB_MAX(layout.footprint_bytes,
                candidate->swaps.count || rebuilds ? 0 : p->analyzed->oom_need_bytes);
    ebb_strategy_result result = {
        .plan = {.cycle = cycle,
                 .link = p->config->link,
                 .swaps = ebb_swaps_copy(&candidate->swaps),
                 .budget_bytes = goal.budget_bytes,
                 .footprint_bytes = layout.footprint_bytes,
                 .moved_bytes = candidate->moved_bytes,
                 .host_bytes = candidate->host_bytes,
                 .step_ns = candidate->step_ns,
                 .stall_ns = candidate->step_ns - cycle->step_ns,
                 .rebuilds = ebb_rebuilds_retain(rebuilds)},
        .fits = !goal.budget_bytes || need_bytes <= goal.budget_bytes,
    };
    if (cycle->source == EBB_SOURCE_CUDA && candidate->swaps.count && strcmp(swap, EBB_SEARCH) == 0)
        ebb_delay_offloads(&result.plan);
    snprintf(result.plan.swap_name, sizeof result.plan.swap_name, "%s", swap);
    snprintf(result.plan.place_name, sizeof result.plan.place_name, "%s",
             ebb_placers[placer]->name);
    EBB_PUSH(p->out->results, result);
    EBB_PUSH(p->layouts, layout);
}

/* Placement can stop once it meets the lowest budget that is at least the peak load. */
static ebb_effort unswapped_effort(const planner *p) {
    const ebb_planner_config *config = p->config;
    int64_t now_ns = ebb_now_ns();
    ebb_effort effort = {0, p->deadline_ns, config->seed, false};
    for (size_t i = config->budget_count; i-- > 0;)
        if (config->budgets_bytes[i] >= p->analyzed->trace.peak_load_bytes)
            effort.target_bytes = config->budgets_bytes[i];
    if (p->swaps || p->rebuilds)
        effort.deadline_ns = now_ns + (p->deadline_ns - now_ns) / 3;
    return effort;
}

/* Without swaps a footprint covers the whole trace. */
static ebb_layout unswapped_layout(planner *p, size_t placer) {
    const ebb_analyzed_trace *analyzed = p->analyzed;
    ebb_layout *layout = &p->unswapped.layouts[placer];
    if (ebb_is_placed(layout))
        return *layout;
    ebb_progress_begin("placing blocks: %s", ebb_placers[placer]->name);
    ebb_effort effort = unswapped_effort(p), whole = effort;
    uint64_t whole_bytes = 0;
    if (analyzed->steps.kind == EBB_STEPS_MARKED || analyzed->steps.kind == EBB_STEPS_REPEATED) {
        whole.deadline_ns -= (effort.deadline_ns - ebb_now_ns()) / 3;
        uint64_t unit = ebb_is_recording(analyzed->cycle.source) ? analyzed->cycle.page_bytes : 1;
        whole.target_bytes -= whole.target_bytes % unit;
        whole_bytes =
            ebb_round_up(ebb_whole_trace_bytes(&analyzed->trace, ebb_placers[placer], whole), unit);
        p->out->timed_out |= placer == EBB_SEARCH_PLACER && ebb_now_ns() >= whole.deadline_ns;
        effort.target_bytes = EBB_MAX(effort.target_bytes, whole_bytes);
    }
    *layout = ebb_lay_out(&analyzed->cycle, &p->unswapped.swaps, ebb_placers[placer], effort);
    layout->footprint_bytes = EBB_MAX(layout->footprint_bytes, whole_bytes);
    p->out->timed_out |= placer == EBB_SEARCH_PLACER && ebb_now_ns() >= effort.deadline_ns;
    return *layout;
}

static bool fits_unswapped(planner *p, ebb_goal goal, size_t placer) {
    return goal.budget_bytes >= EBB_MAX(p->analyzed->trace.peak_load_bytes, 1) &&
           unswapped_layout(p, placer).footprint_bytes <= goal.budget_bytes;
}

/* A strategy may always choose to swap nothing. */
static const ebb_candidate_plan *choose_candidate(planner *p, ebb_candidate_pool *pool,
                                                  ebb_goal goal, size_t placer) {
    if (fits_unswapped(p, goal, placer))
        return &p->unswapped;
    const ebb_candidate_plan *candidate = pool ? ebb_candidate_pool_best(pool, goal, placer) : NULL;
    if (candidate && goal.budget_bytes)
        return candidate;
    candidate = candidate || !pool ? candidate : ebb_candidate_pool_nearest(pool, goal, placer);
    uint64_t bytes =
        candidate ? ebb_candidate_plan_layout(candidate, placer)->footprint_bytes : UINT64_MAX;
    if (bytes < p->analyzed->trace.peak_load_bytes) /* avoids placing the whole trace */
        return candidate;
    uint64_t unswapped_bytes = unswapped_layout(p, placer).footprint_bytes;
    /* Swapping that leaves the footprint above the peak load must save more than the spare room. */
    if (!goal.budget_bytes && ebb_is_recording(p->analyzed->cycle.source))
        unswapped_bytes -= EBB_MIN(
            unswapped_bytes, ebb_unplanned_allowance_bytes(&p->analyzed->cycle, unswapped_bytes));
    return bytes < unswapped_bytes ? candidate : &p->unswapped;
}

/* A NULL pool gives the results for swapping nothing. */
static void add_results(planner *p, const char *swap, ebb_candidate_pool *pool) {
    const ebb_planner_config *config = p->config;
    for (size_t placer = 0; placer < EBB_PLACER_COUNT; placer++)
        for (size_t budget = 0; p->placers[placer] && budget < config->budget_count; budget++) {
            const ebb_candidate_plan *candidate =
                choose_candidate(p, pool, p->goals[budget], placer);
            bool swaps_nothing = candidate == &p->unswapped && config->winner_only && !config->swap;
            add_result(p, p->goals[budget], swaps_nothing ? "none" : swap, placer, candidate, NULL);
        }
    p->out->timed_out |= pool && (!ebb_candidate_pool_has_time(pool) || pool->timed_out);
}

static ebb_candidate_pool empty_pool(const planner *p, int64_t deadline_ns, bool optional) {
    return (ebb_candidate_pool){&p->groups.cycle, p->config->host_budget_bytes, p->config->seed,
                                deadline_ns, .optional = optional};
}

static size_t best_placer(const planner *p) {
    size_t placer = EBB_PLACER_COUNT - 1;
    while (placer && !p->placers[placer])
        placer--;
    return placer;
}

/* How many of the lowest budgets need swaps. */
static size_t count_open_goals(planner *p) {
    size_t count = p->config->budget_count;
    while (count && fits_unswapped(p, p->goals[count - 1], best_placer(p)))
        count--;
    return count;
}

typedef struct {
    planner *planner;
    bool searches; /* the search runs, so every selector runs too */
    bool met;      /* the search has met every goal */
    size_t cores;
} sweep_context;

/* The slowest selector is last in the table, so it is started first. Each gets an equal share of
 * the remaining time. */
static void run_sweep(void *context, size_t job) {
    const sweep_context *c = context;
    planner *p = c->planner;
    size_t index = EBB_SELECTOR_COUNT - 1 - job;
    const char *name = ebb_selectors[index]->name;
    if (!c->searches && !ebb_filter_matches(p->config->swap, name))
        return;
    int64_t now_ns = ebb_now_ns(), shares = c->searches ? (int64_t)(index / c->cores + 1) : 1;
    bool shown = is_selector_shown(p, index), placers[EBB_PLACER_COUNT];
    for (size_t i = 0; i < EBB_PLACER_COUNT; i++)
        placers[i] = shown && p->placers[i];
    bool must_answer = index == 0 && !c->met;
    p->sweeps[index] =
        empty_pool(p, now_ns + (p->deadline_ns - now_ns) / shares, !shown && !must_answer);
    ebb_sweep_limits(&(ebb_limit_sweep){&p->swap_candidates, ebb_selectors[index], placers,
                                        p->goals, p->config->budget_count},
                     &p->sweeps[index]);
}

/* The search's pool absorbs the selectors' candidates, so it is never worse than they are. */
static void add_swapping(planner *p, size_t open_goals) {
    const ebb_planner_config *config = p->config;
    bool searches = ebb_filter_matches(config->swap, EBB_SEARCH);
    ebb_progress_begin("choosing swaps");
    p->groups = ebb_group_blocks(&p->analyzed->cycle);
    int64_t now_ns = ebb_now_ns();
    p->search = empty_pool(p, now_ns + (p->deadline_ns - now_ns) / 4 * 3, false);
    int64_t work_ns = config->work_ns ? config->work_ns : config->time_limit_ns;
    bool met = !searches || !open_goals ||
               ebb_search_evictions(&(ebb_eviction_search){config->link, best_placer(p), &p->bounds,
                                                           p->goals, open_goals, work_ns},
                                    &p->search);
    now_ns = ebb_now_ns();
    ebb_candidate_set_init(&p->swap_candidates, &p->groups.cycle, &config->link,
                           now_ns + (p->deadline_ns - now_ns) / 4);
    p->out->timed_out |= ebb_now_ns() >= p->swap_candidates.deadline_ns;
    ebb_parallel(EBB_SELECTOR_COUNT, run_sweep, &(sweep_context){p, searches, met, ebb_cores()});
    ebb_candidate_set_free(&p->swap_candidates);
    for (size_t i = 0; i < EBB_SELECTOR_COUNT; i++) {
        p->sweeps[i].deadline_ns = p->deadline_ns;
        if (is_selector_shown(p, i))
            add_results(p, ebb_selectors[i]->name, &p->sweeps[i]);
        p->out->timed_out |= p->sweeps[i].timed_out;
        ebb_candidate_pool_merge(&p->search, &p->sweeps[i]);
    }
    p->search.deadline_ns = p->deadline_ns;
    if (searches)
        add_results(p, EBB_SEARCH, &p->search);
}

/* Adds the best plans that rebuild, with swaps and without. They need a small part of the time,
 * unless the machine is slow; even then, some is left for swapping alone. */
static void add_rebuilding(planner *p, size_t open_goals) {
    const ebb_planner_config *config = p->config;
    ebb_rebuild_search *search = &p->rebuild_search;
    ebb_progress_begin("choosing rebuilds");
    int64_t kept_ns = p->swaps ? (p->deadline_ns - ebb_now_ns()) / 4 : 0;
    *search = (ebb_rebuild_search){&p->analyzed->cycle,
                                   config->link,
                                   p->swaps,
                                   best_placer(p),
                                   p->goals,
                                   open_goals,
                                   config->host_budget_bytes,
                                   config->seed,
                                   config->work_ns ? config->work_ns : config->time_limit_ns,
                                   .deadline_ns = p->deadline_ns - kept_ns};
    ebb_search_rebuilds(search);
    p->out->timed_out |= search->timed_out;
    for (size_t i = 0; i < 2 * open_goals; i++) {
        ebb_goal goal = p->goals[i / 2];
        const ebb_rebuild_candidate *best = ebb_best_rebuild_candidate(search, goal, i % 2);
        if (best && (goal.budget_bytes || best->plan->layouts[search->placer].footprint_bytes <
                                              p->analyzed->trace.peak_load_bytes))
            add_result(p, goal, i % 2 ? EBB_SEARCH : "none", search->placer, best->plan,
                       best->rebuilds);
    }
}

/* Whether only the winner is wanted, and a plan with rebuilds beats the bound on swapping alone. */
static bool rebuilding_wins(const planner *p, double max_stall_ns) {
    uint64_t budget_bytes = p->goals->budget_bytes;
    EBB_EACH (result, p->out->results)
        if (p->config->winner_only && result->plan.rebuilds && result->fits &&
            (budget_bytes ? (double)ebb_added_ns(&result->plan) + 1 <
                                ebb_stall_bound_ns(&p->bounds, budget_bytes)
                          : result->plan.footprint_bytes <
                                ebb_footprint_bound(&p->bounds, max_stall_ns + 1)))
            return true;
    return false;
}

static bool some_result_evicts(const ebb_comparison *comparison) {
    EBB_EACH (result, comparison->results)
        if (ebb_plan_evicts(&result->plan))
            return true;
    return false;
}

ebb_status ebb_plan_cycle(const ebb_analyzed_trace *analyzed, const ebb_planner_config *config,
                          ebb_comparison *comparison, ebb_error *err) {
    *comparison = (ebb_comparison){0};
    planner p = {analyzed,
                 config,
                 comparison,
                 ebb_planner_deadline_ns(config),
                 EBB_NEW(ebb_goal, config->budget_count),
                 .unswapped = {.step_ns = analyzed->cycle.step_ns}};
    double step_ns = (double)analyzed->cycle.step_ns;
    double stall_ns = isinf(config->max_slowdown) ? INFINITY : step_ns * config->max_slowdown;
    for (size_t i = 0; i < config->budget_count; i++)
        p.goals[i] = (ebb_goal){config->budgets_bytes[i], step_ns + stall_ns};
    comparison->omitted = ebb_strategies_to_skip(analyzed, config);
    for (size_t i = comparison->omitted.placers ? EBB_SEARCH_PLACER : 0; i < EBB_PLACER_COUNT; i++)
        p.swaps |= p.placers[i] = is_shown(&p, config->place, ebb_placers[i]->name);
    p.rebuilds = p.swaps && config->recompute &&
                 (analyzed->cycle.has_recipes || !config->runnable_only) &&
                 !ebb_why_no_rebuilds(analyzed);
    p.swaps &= !ebb_why_no_swaps(analyzed) && !(config->swap && strcmp(config->swap, "none") == 0);
    comparison->omitted.selectors &= p.swaps;

    size_t open_goals = p.swaps || p.rebuilds ? count_open_goals(&p) : 0;
    if (!p.swaps || is_shown(&p, config->swap, "none"))
        add_results(&p, "none", NULL);
    if (p.rebuilds && open_goals)
        add_rebuilding(&p, open_goals);
    if (p.swaps && config->winner_only && !open_goals) {
        add_results(&p, config->swap, NULL);
    } else if (p.swaps) {
        p.bounds = ebb_bounds_find(&analyzed->cycle, &config->link, stall_ns);
        if (!rebuilding_wins(&p, stall_ns))
            add_swapping(&p, open_goals);
    }
    ebb_rebuild_bounds rebuild_bounds;
    p.rebuilds &= some_result_evicts(comparison);
    if (p.rebuilds)
        ebb_rebuild_bounds_find(&analyzed->cycle, p.swaps ? &config->link : NULL, &rebuild_bounds);
    ebb_progress_begin("validating plans");
    ebb_status status =
        ebb_rank_results(&(ebb_ranking){analyzed, config, &p.bounds, p.layouts.at, comparison,
                                        p.rebuilds ? &rebuild_bounds : NULL},
                         err);
    ebb_progress_end();

    ebb_candidate_pool_free(&p.search);
    ebb_swap_groups_free(&p.groups);
    ebb_rebuild_search_free(&p.rebuild_search);
    for (size_t i = 0; i < EBB_SELECTOR_COUNT; i++)
        ebb_candidate_pool_free(&p.sweeps[i]);
    for (size_t i = 0; i < EBB_PLACER_COUNT; i++)
        ebb_placement_free(&p.unswapped.layouts[i].placement);
    free(p.goals);
    free(p.layouts.at);
    if (status != EBB_OK)
        ebb_comparison_free(comparison);
    return status;
}
