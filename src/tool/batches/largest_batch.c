/* A larger batch is taken never to plan more easily, so each limit is found by bisection. One trial
 * plan tells the slowdown at its batch, and so narrows the search for every limit. */
#include "tool/batches/largest_batch.h"

#include "base/progress.h"
#include "tool/alternatives/lifetimes.h"
#include "tool/batches/scaled_trace.h"

#include <math.h>
#include <string.h>

enum {
    PRECISION_DIVISOR = 32, /* the search stops within this part of a planned limit */
    MARGIN_DIVISOR = 25,    /* of the distance beyond the recorded batch, this part is given up */
};

#define MAX_ADVISED_SLOWDOWN 0.5

static const double usual_slowdowns[] = {0.01, 0.10, 0.25, INFINITY};

typedef struct {
    const ebb_batch_model *model;
    const ebb_planner_config *config;
    uint64_t budget_bytes;
    EBB_VEC(ebb_batch_limit) trials;
    bool timed_out;
} batch_search;

static ebb_batch_limit try_stock(const batch_search *s, uint32_t batch) {
    ebb_batch_limit trial = {.batch = batch, .plan.footprint_bytes = UINT64_MAX};
    ebb_trace trace;
    if (!ebb_scale_trace(s->model, batch, &trace))
        return trial;
    if (trace.peak_load_bytes <= s->budget_bytes) {
        ebb_stock_memory memory =
            ebb_memory_of_trace(&(ebb_stock_allocator){&trace, s->budget_bytes, false});
        trial.load_bytes = memory.load_bytes;
        trial.plan.footprint_bytes = memory.footprint_bytes;
    }
    ebb_trace_free(&trace);
    return trial;
}

static ebb_batch_limit find_stock_limit(const batch_search *s) {
    ebb_batch_limit best = {0};
    for (uint32_t over = EBB_MAX_BATCH + 1; best.batch + 1 < over;) {
        uint32_t doubled = EBB_MAX(2 * best.batch, s->model->large.batch);
        ebb_batch_limit trial =
            try_stock(s, EBB_MIN(doubled, best.batch + (over - best.batch) / 2));
        if (trial.plan.footprint_bytes <= s->budget_bytes)
            best = trial;
        else
            over = trial.batch;
    }
    return best;
}

/* Leaves `analyzed` empty if the batch is too large to describe. */
static bool analyze(const batch_search *s, uint32_t batch, ebb_analyzed_trace *analyzed) {
    *analyzed = (ebb_analyzed_trace){.swap_scanned = s->model->large.analyzed->swap_scanned};
    if (!ebb_scale_trace(s->model, batch, &analyzed->trace))
        return false;
    ebb_analyzed_trace_init(analyzed);
    return true;
}

static ebb_status try_planned(batch_search *s, uint32_t batch, ebb_error *err) {
    ebb_batch_limit trial = {.batch = batch, .plan = {INFINITY, .footprint_bytes = UINT64_MAX}};
    ebb_analyzed_trace analyzed;
    ebb_status status = EBB_OK;
    if (analyze(s, batch, &analyzed))
        status = ebb_try_budget(&analyzed, s->config, s->budget_bytes, &trial.plan, err);
    trial.load_bytes = analyzed.trace.peak_load_bytes;
    ebb_analyzed_trace_free(&analyzed);
    s->timed_out |= trial.plan.timed_out;
    EBB_PUSH(s->trials, trial);
    return status;
}

static bool is_within(const ebb_batch_limit *trial, double max_slowdown) {
    return isfinite(trial->plan.slowdown) && trial->plan.slowdown <= max_slowdown;
}

/* The largest trial within the slowdown, and the next above it. A missing one has a batch of 0. */
static void bracket(const batch_search *s, double max_slowdown, ebb_batch_limit *under,
                    ebb_batch_limit *over) {
    *under = *over = (ebb_batch_limit){0};
    EBB_EACH (trial, s->trials)
        if (is_within(trial, max_slowdown) && trial->batch > under->batch)
            *under = *trial;
    EBB_EACH (trial, s->trials)
        if (trial->batch > under->batch && (!over->batch || trial->batch < over->batch))
            *over = *trial;
}

/* Slowdown is roughly linear in the share of the load that must go. Where no plan fits, the
 * smallest footprint is roughly in proportion to the batch. A guess keeps off the ends of its
 * range, so that a bad one still narrows it. */
static uint32_t next_batch(const batch_search *s, double max_slowdown, const ebb_batch_limit *under,
                           const ebb_batch_limit *over) {
    double low = under->batch, high = over->batch, guess = sqrt(fmax(low, 1) * high);
    if (!over->batch)
        return (uint32_t)fmin(2 * low, EBB_MAX_BATCH);
    if (under->batch && isfinite(over->plan.slowdown)) {
        double part =
            (max_slowdown - under->plan.slowdown) / (over->plan.slowdown - under->plan.slowdown);
        guess = 1 / ((1 - part) / low + part / high);
    } else if (isinf(max_slowdown)) {
        guess = fmax(guess, high * (double)s->budget_bytes / (double)over->plan.footprint_bytes);
    }
    guess = fmin(fmax(guess, low + (high - low) / 4), high - (high - low) / 4);
    return (uint32_t)fmin(fmax(round(guess), low + 1), high - 1);
}

static ebb_status narrow(batch_search *s, double max_slowdown, ebb_error *err) {
    for (;;) {
        ebb_batch_limit under, over;
        bracket(s, max_slowdown, &under, &over);
        uint32_t gap = EBB_MAX(under.batch / PRECISION_DIVISOR, 1);
        if (over.batch ? over.batch - under.batch <= gap : under.batch == EBB_MAX_BATCH)
            return EBB_OK;
        EBB_TRY(try_planned(s, next_batch(s, max_slowdown, &under, &over), err));
    }
}

/* A real recording differs a little from the scaled one, and so does the plan found for it. The
 * margin allows for that. The slowdown stays that of the batch that was planned. */
static ebb_batch_limit planned_limit(const batch_search *s, double max_slowdown, uint32_t least) {
    ebb_batch_limit limit, over;
    bracket(s, max_slowdown, &limit, &over);
    limit.max_slowdown = max_slowdown;
    uint32_t recorded = s->model->large.batch, batch = limit.batch;
    if (limit.plan.evicts && batch > recorded)
        batch = EBB_MAX(batch - (batch - recorded) / MARGIN_DIVISOR, EBB_MIN(least, batch));
    ebb_analyzed_trace analyzed;
    if (batch == limit.batch || !analyze(s, batch, &analyzed))
        return limit;
    limit.batch = batch;
    limit.load_bytes = analyzed.trace.peak_load_bytes;
    limit.plan.step_ns = (int64_t)((double)analyzed.cycle.step_ns * (1 + limit.plan.slowdown));
    ebb_analyzed_trace_free(&analyzed);
    return limit;
}

/* A block's size at the batch has a part that does not grow, unless its line passes below zero. */
static ebb_peak_growth split_peak(const ebb_batch_model *model, const ebb_trace *scaled,
                                  uint32_t batch) {
    ebb_peak_growth growth = {.batch = batch};
    for (size_t i = 0; i < scaled->blocks.count; i++) {
        const ebb_block *block = &scaled->blocks.at[i];
        if (!ebb_is_live_at_peak(scaled, block))
            continue;
        double recorded_bytes = (double)model->large.analyzed->trace.blocks.at[i].size_bytes;
        uint64_t fixed_bytes = (uint64_t)round(recorded_bytes * fmax(1 - model->laws[i].share, 0));
        fixed_bytes = EBB_MIN(fixed_bytes, block->size_bytes);
        growth.fixed_bytes += fixed_bytes;
        *(model->laws[i].power > 1 ? &growth.faster_bytes : &growth.linear_bytes) +=
            block->size_bytes - fixed_bytes;
    }
    return growth;
}

static void describe_stock(const batch_search *s, ebb_largest_batch *out) {
    uint32_t batch = out->stock.batch ? out->stock.batch : s->model->large.batch;
    ebb_analyzed_trace analyzed;
    if (analyze(s, batch, &analyzed)) {
        out->growth = split_peak(s->model, &analyzed.trace, batch);
        out->stock.plan.step_ns = analyzed.cycle.step_ns;
    }
    ebb_analyzed_trace_free(&analyzed);
}

static void list_slowdowns(const batch_search *s, ebb_largest_batch *out) {
    double asked = s->config->max_slowdown;
    bool swaps = !s->config->swap || strcmp(s->config->swap, "none") != 0;
    bool evicts = (swaps || s->config->recompute) && !ebb_why_no_swaps(s->model->large.analyzed);
    for (size_t i = 0; evicts && i < EBB_LENGTH(usual_slowdowns); i++)
        if (usual_slowdowns[i] < asked)
            EBB_PUSH(out->planned, {.max_slowdown = usual_slowdowns[i]});
    out->asked = out->planned.count;
    EBB_PUSH(out->planned, {.max_slowdown = asked});
    for (size_t i = 0; evicts && i < EBB_LENGTH(usual_slowdowns); i++)
        if (usual_slowdowns[i] > asked)
            EBB_PUSH(out->planned, {.max_slowdown = usual_slowdowns[i]});
}

static ebb_status find_limits(batch_search *s, ebb_largest_batch *out, ebb_error *err) {
    ebb_progress_begin("scaling the trace");
    out->stock = find_stock_limit(s);
    ebb_progress_end();
    if (out->stock.batch == EBB_MAX_BATCH)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "--batches: the job's memory hardly grows with its batch, so %s sets no "
                        "limit",
                        ebb_size_text(s->budget_bytes).text);
    describe_stock(s, out);
    list_slowdowns(s, out);
    EBB_TRY(try_planned(s, EBB_MAX(out->stock.batch, 1), err));
    EBB_EACH (limit, out->planned)
        EBB_TRY(narrow(s, limit->max_slowdown, err));
    uint32_t least = out->stock.batch;
    EBB_EACH (limit, out->planned) {
        *limit = planned_limit(s, limit->max_slowdown, least);
        least = EBB_MAX(least, limit->batch);
    }
    const ebb_batch_limit *asked = &out->planned.at[out->asked];
    out->advised = out->asked - (isinf(asked->max_slowdown) && out->asked && asked[-1].batch &&
                                 asked->plan.slowdown > MAX_ADVISED_SLOWDOWN);
    out->timed_out = s->timed_out;
    return EBB_OK;
}

ebb_status ebb_largest_batch_find(const ebb_batch_sample samples[2],
                                  const ebb_planner_config *config, ebb_largest_batch *largest,
                                  ebb_error *err) {
    ebb_batch_model model;
    ebb_status status = ebb_batch_model_fit(samples, &model, err);
    *largest = (ebb_largest_batch){{model.small.batch, model.large.batch},
                                   *config->budgets_bytes,
                                   .paired_share = model.paired_share,
                                   .follows_batch = model.follows_batch};
    batch_search s = {&model, config, .budget_bytes = largest->budget_bytes};
    if (status == EBB_OK)
        status = find_limits(&s, largest, err);
    free(s.trials.at);
    ebb_batch_model_free(&model);
    return status;
}

void ebb_largest_batch_free(ebb_largest_batch *largest) {
    free(largest->planned.at);
    *largest = (ebb_largest_batch){0};
}
