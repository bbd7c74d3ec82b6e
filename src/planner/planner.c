#include "planner/planner.h"

#include "planner/trials.h"
#include "sim/bound.h"
#include "sim/online.h"
#include "sim/replay.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    const ebb_study *study;
    const ebb_request *request;
    ebb_comparison *out;
    int64_t deadline_ns;
    bool placers[EBB_PLACER_COUNT];
    ebb_trial unswapped;
    EBB_VEC(ebb_layout) layouts; /* by result; borrowed from the trials */
    ebb_trials searches[EBB_SELECTOR_COUNT];
} planner;

static bool wanted(const char *filter, const char *name) {
    return !filter || strcmp(filter, name) == 0;
}

static ebb_status check_names(const ebb_request *request, ebb_error *err) {
    bool known = wanted(request->swap, "none");
    ebb_error_set(err, "none");
    for (size_t i = 0; i < EBB_SELECTOR_COUNT; i++) {
        known |= wanted(request->swap, ebb_selectors[i]->name);
        ebb_error_set(err, "%s, %s", err->message, ebb_selectors[i]->name);
    }
    if (!known)
        return ebb_fail(err, EBB_BAD_INPUT, "'%s' is not a swap strategy; there are %s",
                        request->swap, err->message);
    known = false;
    for (size_t i = 0; i < EBB_PLACER_COUNT; i++) {
        known |= wanted(request->place, ebb_placers[i]->name);
        ebb_error_set(err, "%s%s%s", i ? err->message : "", i ? ", " : "", ebb_placers[i]->name);
    }
    for (const ebb_allocator *const *model = ebb_allocators; *model; model++) {
        bool named = request->place && wanted(request->place, (*model)->name);
        if (named && (request->winner_only || !wanted(request->swap, "none")))
            return ebb_fail(err, EBB_BAD_INPUT,
                            "%s is a baseline for 'report': it neither swaps nor makes a plan",
                            request->place);
        known |= named;
        if (!request->winner_only)
            ebb_error_set(err, "%s, %s", err->message, (*model)->name);
    }
    return known ? EBB_OK
                 : ebb_fail(err, EBB_BAD_INPUT, "'%s' is not a placement strategy; there are %s",
                            request->place, err->message);
}

static ebb_goal goal_of(const planner *p, size_t budget) {
    double slowdown = p->request->max_slowdown, step_ns = (double)p->study->cycle.step_ns;
    return (ebb_goal){p->request->budgets_bytes[budget],
                      isinf(slowdown) ? slowdown : step_ns * (1 + slowdown)};
}

static ebb_result *add_result(planner *p, ebb_goal goal, const char *swap, const char *place,
                              const ebb_trial *trial, ebb_layout layout) {
    const ebb_cycle *cycle = &p->study->cycle;
    ebb_result result = {
        .plan = {.cycle = cycle,
                 .link = p->request->link,
                 .swaps = ebb_swaps_copy(&trial->swaps),
                 .budget_bytes = goal.budget_bytes,
                 .footprint_bytes = layout.footprint_bytes,
                 .moved_bytes = trial->moved_bytes,
                 .host_bytes = trial->host_bytes,
                 .step_ns = trial->step_ns,
                 .stall_ns = trial->step_ns - cycle->step_ns},
        .fits = !goal.budget_bytes || layout.footprint_bytes <= goal.budget_bytes,
    };
    snprintf(result.plan.swap_name, sizeof result.plan.swap_name, "%s", swap);
    snprintf(result.plan.place_name, sizeof result.plan.place_name, "%s", place);
    EBB_PUSH(p->out->results, result);
    EBB_PUSH(p->layouts, layout);
    return &p->out->results.at[p->out->results.count - 1];
}

/* Without swaps a footprint covers the whole trace. */
static ebb_layout unswapped_layout(planner *p, size_t placer) {
    const ebb_study *study = p->study;
    ebb_layout *layout = &p->unswapped.layouts[placer];
    if (layout->offsets_bytes)
        return *layout;
    ebb_effort effort = {p->request->budgets_bytes[0], p->deadline_ns, p->request->seed, false};
    *layout = ebb_lay_out(&study->cycle, &p->unswapped.swaps, ebb_placers[placer], effort);
    if (study->steps.kind == EBB_STEPS_MARKED || study->steps.kind == EBB_STEPS_REPEATED) {
        uint64_t whole_bytes = ebb_whole_trace_bytes(&study->trace, ebb_placers[placer], effort);
        if (ebb_is_recording(study->cycle.source))
            whole_bytes = ebb_round_up(whole_bytes, study->cycle.page_bytes);
        layout->footprint_bytes = EBB_MAX(layout->footprint_bytes, whole_bytes);
    }
    return *layout;
}

/* Returns whether all of them fit a budget. Nothing is faster then. */
static bool add_unswapped(planner *p) {
    bool all_fit = true;
    for (size_t budget = 0; budget < p->request->budget_count; budget++) {
        bool fits = false;
        for (size_t placer = 0; placer < EBB_PLACER_COUNT; placer++)
            if (p->placers[placer])
                fits |= add_result(p, goal_of(p, budget), "none", ebb_placers[placer]->name,
                                   &p->unswapped, unswapped_layout(p, placer))
                            ->fits;
        all_fit &= fits && p->request->budgets_bytes[budget];
    }
    return all_fit;
}

static void add_baselines(planner *p) {
    for (const ebb_allocator *const *model = ebb_allocators; *model; model++) {
        if (!wanted(p->request->place, (*model)->name))
            continue;
        ebb_layout layout = {NULL, (*model)->footprint_bytes(&p->study->trace)};
        for (size_t budget = 0; budget < p->request->budget_count; budget++)
            add_result(p, goal_of(p, budget), "none", (*model)->name, &p->unswapped, layout)
                ->baseline = true;
    }
}

/* A strategy may always choose to swap nothing. */
static const ebb_trial *answer(planner *p, ebb_trials *search, ebb_goal goal, size_t placer) {
    uint64_t least_bytes = p->study->trace.peak_load_bytes; /* spares placing the whole trace */
    if (goal.budget_bytes >= least_bytes &&
        unswapped_layout(p, placer).footprint_bytes <= goal.budget_bytes)
        return &p->unswapped;
    const ebb_trial *trial = ebb_trials_best(search, goal, placer);
    if (trial && goal.budget_bytes)
        return trial;
    trial = trial ? trial : ebb_trials_nearest(search, goal, placer);
    if (trial && trial->layouts[placer].footprint_bytes < least_bytes)
        return trial;
    uint64_t unswapped_bytes = unswapped_layout(p, placer).footprint_bytes;
    return trial && trial->layouts[placer].footprint_bytes < unswapped_bytes ? trial
                                                                             : &p->unswapped;
}

static void add_selector(planner *p, ebb_trials *search) {
    const ebb_request *request = p->request;
    for (size_t budget = 0; budget < request->budget_count; budget++)
        ebb_trials_search(search, goal_of(p, budget));
    for (size_t budget = 0; budget < request->budget_count; budget++)
        for (size_t placer = 0; placer < EBB_PLACER_COUNT; placer++) {
            if (!p->placers[placer])
                continue;
            const ebb_trial *trial = answer(p, search, goal_of(p, budget), placer);
            bool idle = trial == &p->unswapped && request->winner_only && !request->swap;
            add_result(p, goal_of(p, budget), idle ? "none" : search->selector->name,
                       ebb_placers[placer]->name, trial, trial->layouts[placer]);
        }
    p->out->timed_out |= ebb_now_ns() >= search->choice->deadline_ns;
}

/* Each strategy gets an equal share of the time that is left. */
static void add_selectors(planner *p, int64_t deadline_ns) {
    const ebb_request *request = p->request;
    ebb_choice choice;
    int64_t now_ns = ebb_now_ns();
    ebb_choice_make(&choice, &p->study->cycle, &request->link, now_ns + (deadline_ns - now_ns) / 4);
    p->out->timed_out = ebb_now_ns() >= choice.deadline_ns;
    for (size_t i = 0; i < EBB_SELECTOR_COUNT; i++) {
        if (!wanted(request->swap, ebb_selectors[i]->name))
            continue;
        /* A strategy always places one trial, so on a huge trace it may overrun its share. */
        int64_t overrun_ns = ebb_now_ns() - choice.deadline_ns;
        now_ns = ebb_now_ns();
        if (request->winner_only && !request->swap && i > 0 &&
            now_ns + 2 * EBB_MAX(overrun_ns, 0) >= deadline_ns) {
            p->out->timed_out = true;
            break;
        }
        int64_t shares = request->swap ? 1 : (int64_t)(EBB_SELECTOR_COUNT - i);
        choice.deadline_ns = now_ns + (deadline_ns - now_ns) / shares;
        ebb_trials *search = &p->searches[i];
        *search = (ebb_trials){&choice, ebb_selectors[i], request->host_budget_bytes,
                               .seed = request->seed};
        memcpy(search->placers, p->placers, sizeof p->placers);
        add_selector(p, search);
    }
    ebb_choice_free(&choice);
}

static int best_first(const void *left, const void *right, void *results) {
    size_t i = *(const size_t *)left, j = *(const size_t *)right;
    const ebb_result *a = (const ebb_result *)results + i, *b = (const ebb_result *)results + j;
    EBB_ORDER_BY(a->plan.budget_bytes, b->plan.budget_bytes);
    EBB_ORDER_BY(b->fits, a->fits);
    if (a->fits && a->plan.budget_bytes) {
        EBB_ORDER_BY(a->plan.step_ns, b->plan.step_ns);
        EBB_ORDER_BY(a->plan.moved_bytes, b->plan.moved_bytes);
    }
    EBB_ORDER_BY(a->plan.footprint_bytes, b->plan.footprint_bytes);
    EBB_ORDER_BY(a->plan.step_ns, b->plan.step_ns);
    EBB_ORDER_BY(a->plan.moved_bytes, b->plan.moved_bytes);
    return EBB_COMPARE(i, j);
}

static ebb_status complete(const planner *p, ebb_result *result, const ebb_layout *layout,
                           ebb_error *err) {
    ebb_plan *plan = &result->plan;
    const ebb_cycle *cycle = plan->cycle;
    plan->load_bytes = ebb_resident_peak_bytes(cycle, &plan->swaps, false);
    if (!plan->swaps.count)
        plan->load_bytes = EBB_MAX(plan->load_bytes, p->study->trace.peak_load_bytes);
    plan->bound_bytes = plan->load_bytes;
    if (plan->swaps.count) {
        /* The smallest plan competes with all that stall as long as was allowed. */
        double allowed_ns = p->request->max_slowdown * (double)cycle->step_ns;
        bool smallest = !plan->budget_bytes && isfinite(allowed_ns);
        plan->bound_bytes =
            ebb_footprint_bound(cycle, &plan->link, smallest ? allowed_ns : (double)plan->stall_ns);
    }
    if (result->baseline)
        return EBB_OK;
    ebb_layout_apply(layout, plan);
    if (ebb_plan_validate(plan, err) != EBB_OK)
        return ebb_fail(err, EBB_BAD_INPUT, "a bug in ebbtide: %s with %s made an %s",
                        plan->swap_name, plan->place_name, err->message);
    return EBB_OK;
}

static ebb_status rank_results(planner *p, ebb_error *err) {
    ebb_comparison *out = p->out;
    size_t count = out->results.count, *order = EBB_NEW(size_t, count), kept = 0;
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, best_first, out->results.at);
    ebb_result *ranked = EBB_NEW(ebb_result, count);
    ebb_status status = EBB_OK;
    for (size_t i = 0; i < count; i++) {
        ebb_result *result = &out->results.at[order[i]];
        if (status != EBB_OK || (p->request->winner_only && kept)) {
            ebb_plan_free(&result->plan);
            continue;
        }
        status = complete(p, result, &p->layouts.at[order[i]], err);
        if (!out->winner && result->fits && !result->baseline) {
            out->winner = &ranked[kept];
        } else {
            free(result->plan.places.at);
            free(result->plan.extents.at);
            memset(&result->plan.places, 0, sizeof result->plan.places);
            memset(&result->plan.extents, 0, sizeof result->plan.extents);
        }
        ranked[kept++] = *result;
    }
    free(order);
    free(out->results.at);
    out->results.at = ranked;
    out->results.count = out->results.capacity = kept;
    return status;
}

ebb_status ebb_compare(const ebb_study *study, const ebb_request *request,
                       ebb_comparison *comparison, ebb_error *err) {
    *comparison = (ebb_comparison){0};
    EBB_TRY(check_names(request, err));
    int64_t deadline_ns = ebb_now_ns() + request->time_limit_ns;
    planner p = {study, request, comparison, deadline_ns,
                 .unswapped = {.step_ns = study->cycle.step_ns}};
    bool any_placer = false;
    for (size_t i = 0; i < EBB_PLACER_COUNT; i++)
        any_placer |= p.placers[i] = wanted(request->place, ebb_placers[i]->name);

    bool swaps = any_placer && !ebb_why_no_swaps(study) &&
                 !(request->swap && strcmp(request->swap, "none") == 0);
    bool could_fit = request->budgets_bytes[0] >= study->trace.peak_load_bytes;
    if (!swaps || (!request->swap && (!request->winner_only || could_fit)))
        swaps &= !(add_unswapped(&p) && request->winner_only);
    if (swaps)
        add_selectors(&p, deadline_ns);
    if (!request->winner_only && wanted(request->swap, "none"))
        add_baselines(&p);
    ebb_status status = rank_results(&p, err);

    for (size_t i = 0; i < EBB_SELECTOR_COUNT; i++)
        ebb_trials_free(&p.searches[i]);
    for (size_t i = 0; i < EBB_PLACER_COUNT; i++)
        free(p.unswapped.layouts[i].offsets_bytes);
    free(p.layouts.at);
    if (status != EBB_OK)
        ebb_comparison_free(comparison);
    return status;
}

void ebb_comparison_free(ebb_comparison *comparison) {
    EBB_EACH (result, comparison->results)
        ebb_plan_free(&result->plan);
    free(comparison->results.at);
    *comparison = (ebb_comparison){0};
}

const ebb_result *ebb_smallest_result(const ebb_comparison *comparison) {
    const ebb_result *smallest = NULL;
    EBB_EACH (result, comparison->results)
        if (!result->baseline &&
            (!smallest || result->plan.footprint_bytes < smallest->plan.footprint_bytes))
            smallest = result;
    return smallest;
}
