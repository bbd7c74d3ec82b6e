#include "tool/planner/baselines.h"

#include "base/parallel.h"
#include "base/progress.h"
#include "tool/allocators/registry.h"
#include "tool/planner/result_ranking.h"
#include "tool/planner/strategy_filter.h"

#include <stdio.h>

enum { MAX_REPLAYED_EVENTS = 20 * 1000 * 1000 }; /* for one model's budgets together */

/* A new array of footprints, by budget. A budget below the model's unlimited footprint is tried as
 * its capacity, and gets that run's footprint if the run finishes.
 *
 * A long trace allows only a few runs. They are spent first on finding the lowest budget that is
 * enough. A budget with no run of its own reuses the next lower one's, since a program can always
 * cap itself at that. */
static uint64_t *footprints_of(const ebb_allocator *model, const ebb_trace *trace,
                               const ebb_planner_config *config) {
    const uint64_t *budgets = config->budgets_bytes;
    uint64_t *bytes = EBB_NEW(uint64_t, config->budget_count); /* 0 until tried */
    uint64_t unlimited_bytes = model->footprint_bytes(trace, 0);
    unlimited_bytes = EBB_MIN(unlimited_bytes, (uint64_t)INT64_MAX);
    size_t first = 0, end = model->adapts ? config->budget_count : 0;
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
    for (size_t i = 0; i < config->budget_count; i++)
        if (!bytes[i] || bytes[i] == EBB_DOES_NOT_FINISH)
            bytes[i] = unlimited_bytes;
    return bytes;
}

typedef struct {
    const ebb_allocator *model;
    const ebb_trace *trace;
    const ebb_planner_config *config;
    uint64_t *footprints_bytes;
} baseline_replay;

static void replay_one(void *replays, size_t index) {
    baseline_replay *r = (baseline_replay *)replays + index;
    r->footprints_bytes = footprints_of(r->model, r->trace, r->config);
}

void ebb_add_baselines(const ebb_analyzed_trace *analyzed, const ebb_planner_config *config,
                       ebb_comparison *comparison) {
    ebb_progress_begin("replaying allocators");
    EBB_VEC(baseline_replay) replays = {0};
    for (const ebb_allocator *const *model = ebb_allocators; *model; model++)
        if (ebb_filter_matches(config->place, (*model)->name))
            EBB_PUSH(replays, {*model, &analyzed->trace, config, NULL});
    ebb_parallel(replays.count, replay_one, replays.at);
    EBB_EACH (r, replays) {
        uint64_t *bytes = r->footprints_bytes;
        for (size_t i = 0; i < config->budget_count; i++) {
            uint64_t budget_bytes = config->budgets_bytes[i];
            bool fits =
                !budget_bytes || EBB_MAX(bytes[i], analyzed->oom_need_bytes) <= budget_bytes;
            ebb_strategy_result result = {.plan = {&analyzed->cycle, "none", .link = config->link,
                                                   .budget_bytes = budget_bytes,
                                                   .footprint_bytes = bytes[i],
                                                   .load_bytes = analyzed->trace.peak_load_bytes,
                                                   .bound_bytes = analyzed->trace.peak_load_bytes,
                                                   .step_ns = analyzed->cycle.step_ns},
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
