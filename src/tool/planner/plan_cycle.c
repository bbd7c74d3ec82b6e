#include "tool/planner/plan_cycle.h"

#include "base/parallel.h"
#include "base/progress.h"
#include "tool/evict/autoswap/limit_sweep.h"
#include "tool/evict/search/search.h"
#include "tool/planner/omissions.h"
#include "tool/planner/result_ranking.h"
#include "tool/planner/strategy_filter.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    const ebb_analyzed_trace *study;
    const ebb_planner_config *request;
    ebb_comparison *out;
    int64_t deadline_ns;
    ebb_goal *goals;                /* by budget */
    bool placers[EBB_PLACER_COUNT]; /* those that get results */
    bool swaps;                     /* some strategy that swaps is tried */
    ebb_bounds bounds;
    ebb_candidate_plan unswapped;
    EBB_VEC(ebb_layout) layouts; /* by result; borrowed from the trials */
    ebb_candidate_set choice;
    ebb_candidate_pool search, ladders[EBB_SELECTOR_COUNT];
} planner;

/* With no name, a report has every strategy and a plan has the search. */
static bool is_shown(const planner *p, const char *filter, const char *name) {
    return ebb_filter_matches(!filter && p->request->winner_only ? EBB_SEARCH : filter, name);
}

static bool is_selector_shown(const planner *p, size_t index) {
    return !p->out->omitted.selectors && is_shown(p, p->request->swap, ebb_selectors[index]->name);
}

static void add_result(planner *p, ebb_goal goal, const char *swap, const char *place,
                       const ebb_candidate_plan *trial, ebb_layout layout) {
    const ebb_cycle *cycle = &p->study->cycle;
    uint64_t need_bytes =
        EBB_MAX(layout.footprint_bytes, trial->swaps.count ? 0 : p->study->oom_need_bytes);
    ebb_strategy_result result = {
        .plan = {.cycle = cycle,
                 .link = p->request->link,
                 .swaps = ebb_swaps_copy(&trial->swaps),
                 .budget_bytes = goal.budget_bytes,
                 .footprint_bytes = layout.footprint_bytes,
                 .moved_bytes = trial->moved_bytes,
                 .host_bytes = trial->host_bytes,
                 .step_ns = trial->step_ns,
                 .stall_ns = trial->step_ns - cycle->step_ns},
        .fits = !goal.budget_bytes || need_bytes <= goal.budget_bytes,
    };
    snprintf(result.plan.swap_name, sizeof result.plan.swap_name, "%s", swap);
    snprintf(result.plan.place_name, sizeof result.plan.place_name, "%s", place);
    EBB_PUSH(p->out->results, result);
    EBB_PUSH(p->layouts, layout);
}

/* The lowest budget that it might meet is enough. */
static ebb_effort unswapped_effort(const planner *p) {
    const ebb_planner_config *request = p->request;
    int64_t now_ns = ebb_now_ns();
    ebb_effort effort = {0, p->deadline_ns, request->seed, false};
    for (size_t i = request->budget_count; i-- > 0;)
        if (request->budgets_bytes[i] >= p->study->trace.peak_load_bytes)
            effort.target_bytes = request->budgets_bytes[i];
    if (p->swaps)
        effort.deadline_ns = now_ns + (p->deadline_ns - now_ns) / 3;
    return effort;
}

/* Without swaps a footprint covers the whole trace. */
static ebb_layout unswapped_layout(planner *p, size_t placer) {
    const ebb_analyzed_trace *study = p->study;
    ebb_layout *layout = &p->unswapped.layouts[placer];
    if (ebb_is_placed(layout))
        return *layout;
    ebb_progress_begin("placing blocks: %s", ebb_placers[placer]->name);
    ebb_effort effort = unswapped_effort(p), whole = effort;
    uint64_t whole_bytes = 0;
    if (study->steps.kind == EBB_STEPS_MARKED || study->steps.kind == EBB_STEPS_REPEATED) {
        whole.deadline_ns -= (effort.deadline_ns - ebb_now_ns()) / 3;
        uint64_t unit = ebb_is_recording(study->cycle.source) ? study->cycle.page_bytes : 1;
        whole.target_bytes -= whole.target_bytes % unit;
        whole_bytes =
            ebb_round_up(ebb_whole_trace_bytes(&study->trace, ebb_placers[placer], whole), unit);
        p->out->timed_out |= placer == EBB_SEARCH_PLACER && ebb_now_ns() >= whole.deadline_ns;
        effort.target_bytes = EBB_MAX(effort.target_bytes, whole_bytes);
    }
    *layout = ebb_lay_out(&study->cycle, &p->unswapped.swaps, ebb_placers[placer], effort);
    layout->footprint_bytes = EBB_MAX(layout->footprint_bytes, whole_bytes);
    p->out->timed_out |= placer == EBB_SEARCH_PLACER && ebb_now_ns() >= effort.deadline_ns;
    return *layout;
}

static bool fits_unswapped(planner *p, ebb_goal goal, size_t placer) {
    return goal.budget_bytes >= EBB_MAX(p->study->trace.peak_load_bytes, 1) &&
           unswapped_layout(p, placer).footprint_bytes <= goal.budget_bytes;
}

/* A strategy may always choose to swap nothing. */
static const ebb_candidate_plan *answer(planner *p, ebb_candidate_pool *trials, ebb_goal goal,
                                        size_t placer) {
    if (fits_unswapped(p, goal, placer))
        return &p->unswapped;
    const ebb_candidate_plan *trial = trials ? ebb_candidate_pool_best(trials, goal, placer) : NULL;
    if (trial && goal.budget_bytes)
        return trial;
    trial = trial || !trials ? trial : ebb_candidate_pool_nearest(trials, goal, placer);
    uint64_t bytes = trial ? ebb_candidate_plan_layout(trial, placer)->footprint_bytes : UINT64_MAX;
    if (bytes < p->study->trace.peak_load_bytes) /* spares placing the whole trace */
        return trial;
    uint64_t unswapped_bytes = unswapped_layout(p, placer).footprint_bytes;
    /* Swapping that leaves the footprint above the peak load must save more than the spare room. */
    if (!goal.budget_bytes && ebb_is_recording(p->study->cycle.source))
        unswapped_bytes -= EBB_MIN(
            unswapped_bytes, ebb_unplanned_allowance_bytes(&p->study->cycle, unswapped_bytes));
    return bytes < unswapped_bytes ? trial : &p->unswapped;
}

/* With no trials, for swapping nothing. */
static void add_results(planner *p, const char *swap, ebb_candidate_pool *trials) {
    const ebb_planner_config *request = p->request;
    for (size_t placer = 0; placer < EBB_PLACER_COUNT; placer++)
        for (size_t budget = 0; p->placers[placer] && budget < request->budget_count; budget++) {
            const ebb_candidate_plan *trial = answer(p, trials, p->goals[budget], placer);
            bool idle = trial == &p->unswapped && request->winner_only && !request->swap;
            add_result(p, p->goals[budget], idle ? "none" : swap, ebb_placers[placer]->name, trial,
                       *ebb_candidate_plan_layout(trial, placer));
        }
    p->out->timed_out |= trials && (!ebb_candidate_pool_has_time(trials) || trials->timed_out);
}

static ebb_candidate_pool no_trials(const planner *p, int64_t deadline_ns, bool optional) {
    return (ebb_candidate_pool){&p->study->cycle, p->request->host_budget_bytes, p->request->seed,
                                deadline_ns, .optional = optional};
}

static size_t best_placer(const planner *p) {
    size_t placer = EBB_PLACER_COUNT - 1;
    while (placer && !p->placers[placer])
        placer--;
    return placer;
}

/* The first so many goals need swaps. */
static size_t count_open_goals(planner *p) {
    size_t count = p->request->budget_count;
    while (count && fits_unswapped(p, p->goals[count - 1], best_placer(p)))
        count--;
    return count;
}

typedef struct {
    planner *planner;
    bool searches; /* so every published strategy is tried */
    bool met;      /* the search has met every goal */
    size_t cores;
} climbing;

/* The slowest comes last in the table, so it is begun first. Each gets an equal share of the time
 * that is left. */
static void climb(void *context, size_t turn) {
    const climbing *c = context;
    planner *p = c->planner;
    size_t index = EBB_SELECTOR_COUNT - 1 - turn;
    const char *name = ebb_selectors[index]->name;
    if (!c->searches && !ebb_filter_matches(p->request->swap, name))
        return;
    int64_t now_ns = ebb_now_ns(), shares = c->searches ? (int64_t)(index / c->cores + 1) : 1;
    bool shown = is_selector_shown(p, index), placers[EBB_PLACER_COUNT];
    for (size_t i = 0; i < EBB_PLACER_COUNT; i++)
        placers[i] = shown && p->placers[i];
    bool last_hope = index == 0 && !c->met;
    p->ladders[index] =
        no_trials(p, now_ns + (p->deadline_ns - now_ns) / shares, !shown && !last_hope);
    ebb_sweep_limits(&(ebb_limit_sweep){&p->choice, ebb_selectors[index], placers, p->goals,
                                        p->request->budget_count},
                     &p->ladders[index]);
}

/* The search takes over the published strategies' trials, so it is never worse than they are. */
static void add_swapping(planner *p, size_t open_goals) {
    const ebb_planner_config *request = p->request;
    bool searches = ebb_filter_matches(request->swap, EBB_SEARCH);
    ebb_progress_begin("choosing swaps");
    int64_t now_ns = ebb_now_ns();
    p->search = no_trials(p, now_ns + (p->deadline_ns - now_ns) / 4 * 3, false);
    int64_t work_ns = request->work_ns ? request->work_ns : request->time_limit_ns;
    bool met =
        !searches || !open_goals ||
        ebb_search_evictions(&(ebb_eviction_search){request->link, best_placer(p), &p->bounds,
                                                    p->goals, open_goals, work_ns},
                             &p->search);
    now_ns = ebb_now_ns();
    ebb_candidate_set_init(&p->choice, &p->study->cycle, &request->link,
                           now_ns + (p->deadline_ns - now_ns) / 4);
    p->out->timed_out |= ebb_now_ns() >= p->choice.deadline_ns;
    ebb_parallel(EBB_SELECTOR_COUNT, climb, &(climbing){p, searches, met, ebb_cores()});
    ebb_candidate_set_free(&p->choice);
    for (size_t i = 0; i < EBB_SELECTOR_COUNT; i++) {
        p->ladders[i].deadline_ns = p->deadline_ns;
        if (is_selector_shown(p, i))
            add_results(p, ebb_selectors[i]->name, &p->ladders[i]);
        p->out->timed_out |= p->ladders[i].timed_out;
        ebb_candidate_pool_merge(&p->search, &p->ladders[i]);
    }
    p->search.deadline_ns = p->deadline_ns;
    if (searches)
        add_results(p, EBB_SEARCH, &p->search);
}

ebb_status ebb_plan_cycle(const ebb_analyzed_trace *study, const ebb_planner_config *request,
                          ebb_comparison *comparison, ebb_error *err) {
    *comparison = (ebb_comparison){0};
    planner p = {study,
                 request,
                 comparison,
                 ebb_now_ns() + request->time_limit_ns,
                 EBB_NEW(ebb_goal, request->budget_count),
                 .unswapped = {.step_ns = study->cycle.step_ns}};
    double step_ns = (double)study->cycle.step_ns;
    double stall_ns = isinf(request->max_slowdown) ? INFINITY : step_ns * request->max_slowdown;
    for (size_t i = 0; i < request->budget_count; i++)
        p.goals[i] = (ebb_goal){request->budgets_bytes[i], step_ns + stall_ns};
    comparison->omitted = ebb_strategies_to_skip(study, request);
    for (size_t i = comparison->omitted.placers ? EBB_SEARCH_PLACER : 0; i < EBB_PLACER_COUNT; i++)
        p.swaps |= p.placers[i] = is_shown(&p, request->place, ebb_placers[i]->name);
    p.swaps &= !ebb_why_no_swaps(study) && !(request->swap && strcmp(request->swap, "none") == 0);
    comparison->omitted.selectors &= p.swaps;

    size_t open_goals = p.swaps ? count_open_goals(&p) : 0;
    if (!p.swaps || is_shown(&p, request->swap, "none"))
        add_results(&p, "none", NULL);
    if (p.swaps && request->winner_only && !open_goals) {
        add_results(&p, request->swap, NULL);
    } else if (p.swaps) {
        p.bounds = ebb_bounds_find(&study->cycle, &request->link, stall_ns);
        add_swapping(&p, open_goals);
    }
    ebb_progress_begin("validating plans");
    ebb_status status =
        ebb_rank_results(&(ebb_ranking){study, request, &p.bounds, p.layouts.at, comparison}, err);
    ebb_progress_end();

    ebb_candidate_pool_free(&p.search);
    for (size_t i = 0; i < EBB_SELECTOR_COUNT; i++)
        ebb_candidate_pool_free(&p.ladders[i]);
    for (size_t i = 0; i < EBB_PLACER_COUNT; i++)
        ebb_placement_free(&p.unswapped.layouts[i].placement);
    free(p.goals);
    free(p.layouts.at);
    if (status != EBB_OK)
        ebb_comparison_free(comparison);
    return status;
}
