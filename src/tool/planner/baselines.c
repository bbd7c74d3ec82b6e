#include "tool/planner/baselines.h"

#include "base/parallel.h"
#include "base/progress.h"
#include "tool/allocators/registry.h"
#include "tool/planner/result_ranking.h"
#include "tool/planner/strategy_filter.h"

#include <stdio.h>

enum { MAX_REPLAYED_EVENTS = 20 * 1000 * 1000 }; /* for one model's budgets together */

/* A new array of footprints, by budget. A budget below what the model takes without a limit is
 * tried as its capacity, and gets that run's footprint if it finishes.
 *
 * A long trace allows few runs. They go first to finding the lowest budget that is enough, and a
 * budget that gets none takes the run of the one below, to which a program can hold itself. */
static uint64_t *footprints_of(const ebb_allocator *model, const ebb_trace *trace,
                               const ebb_planner_config *request) {
    const uint64_t *budgets = request->budgets_bytes;
    uint64_t *bytes = EBB_NEW(uint64_t, request->budget_count); /* 0 until tried */
    uint64_t unlimited_bytes = model->footprint_bytes(trace, 0);
    unlimited_bytes = EBB_MIN(unlimited_bytes, (uint64_t)INT64_MAX);
    size_t first = 0, end = model->adapts ? request->budget_count : 0;
    while (end && budgets[end - 1] >= unlimited_bytes)
        end--;
    while (first < end && budgets[first] < EBB_MAX(trace->peak_load_bytes, 1))
        first++;
    size_t runs = 1 + MAX_REPLAYED_EVENTS / (trace->events.count + 1);
    for (size_t low = first, high = end; low < high && runs; runs--) {
        size_t middle = (low + high) / 2;
        bytes[middle] = model->footprint_bytes(trace, budgets[middle]);
        if (bytes[middle] == EBB_DOES_NOT_FINISH)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t i = first; i < end; i++)
        if (!bytes[i] && runs) {
            bytes[i] = model->footprint_bytes(trace, budgets[i]);
            runs--;
        } else if (!bytes[i] && i > first) {
            bytes[i] = bytes[i - 1];
        }
    for (size_t i = 0; i < request->budget_count; i++)
        if (!bytes[i] || bytes[i] == EBB_DOES_NOT_FINISH)
            bytes[i] = unlimited_bytes;
    return bytes;
}

typedef struct {
    const ebb_allocator *model;
    const ebb_trace *trace;
    const ebb_planner_config *request;
    uint64_t *footprints_bytes;
} replay;

static void replay_one(void *replays, size_t index) {
    replay *r = (replay *)replays + index;
    r->footprints_bytes = footprints_of(r->model, r->trace, r->request);
}

void ebb_add_baselines(const ebb_analyzed_trace *study, const ebb_planner_config *request,
                       ebb_comparison *comparison) {
    ebb_progress_begin("replaying allocators");
    EBB_VEC(replay) replays = {0};
    for (const ebb_allocator *const *model = ebb_allocators; *model; model++)
        if (ebb_filter_matches(request->place, (*model)->name))
            EBB_PUSH(replays, {*model, &study->trace, request, NULL});
    ebb_parallel(replays.count, replay_one, replays.at);
    EBB_EACH (r, replays) {
        uint64_t *bytes = r->footprints_bytes;
        for (size_t i = 0; i < request->budget_count; i++) {
            uint64_t budget_bytes = request->budgets_bytes[i];
            bool fits = !budget_bytes || EBB_MAX(bytes[i], study->oom_need_bytes) <= budget_bytes;
            ebb_strategy_result result = {
                .plan = {&study->cycle, "none", .link = request->link, .budget_bytes = budget_bytes,
                         .footprint_bytes = bytes[i], .load_bytes = study->trace.peak_load_bytes,
                         .bound_bytes = study->trace.peak_load_bytes,
                         .step_ns = study->cycle.step_ns},
                .fits = fits,
                .stall_bound_ns = budget_bytes && fits ? 0 : -1,
                .baseline = true};
            snprintf(result.plan.place_name, sizeof result.plan.place_name, "%s", r->model->name);
            ebb_comparison_insert(comparison, result);
        }
        free(bytes);
    }
    free(replays.at);
    ebb_progress_end();
}
