#include "tool/alternatives/alternatives.h"

#include "base/progress.h"
#include "tool/alternatives/checkpointing.h"
#include "tool/alternatives/half_batch.h"
#include "tool/alternatives/trial_plan.h"

#include <math.h>

#define MIN_SAVING 0.05 /* of the stock footprint */
#define MIN_LEAD 0.02   /* in slowdown, to be worth a change to the script */

static void add_simulated(const ebb_passes *passes, ebb_alternative_kind kind,
                          ebb_alternatives *out) {
    ebb_lifetimes lifetimes = ebb_stock_lifetimes(passes->trace);
    double *added_ns = EBB_NEW(double, passes->ops.count);
    if (kind == EBB_CHECKPOINTING)
        out->layers = ebb_simulate_checkpointing(passes, &lifetimes, added_ns);
    else
        ebb_simulate_half_batch(passes, &lifetimes, added_ns);
    if (kind == EBB_CHECKPOINTING && !out->layers) {
        out->why_no_checkpointing = "the forward pass has no repeated layers that keep their "
                                    "activations; the script may checkpoint them already";
    } else {
        ebb_stock_allocator allocator = {passes->trace, out->budget_bytes, false};
        ebb_stock_memory memory =
            ebb_memory_of_lifetimes(&allocator, &lifetimes, passes->end_event);
        EBB_PUSH(out->list, {kind, memory.load_bytes, memory.footprint_bytes,
                             .slowdown = ebb_slowdown_of(passes, added_ns)});
    }
    free(added_ns);
    free(lifetimes.at);
}

static void simulate(const ebb_passes *passes, ebb_alternatives *out) {
    for (int expandable = 0; expandable <= ebb_is_on_gpu(passes->trace); expandable++) {
        ebb_stock_allocator allocator = {passes->trace, out->budget_bytes, expandable};
        ebb_stock_memory memory = ebb_memory_of_trace(&allocator);
        EBB_PUSH(out->list, {expandable ? EBB_EXPANDABLE : EBB_STOCK, memory.load_bytes,
                             .footprint_bytes = memory.footprint_bytes});
    }
    out->has_batch_norm = passes->traits & EBB_OP_BATCH_NORM;
    if (passes->traits & EBB_OP_COMPILED)
        out->why_no_checkpointing = "torch.compile chooses what its layers keep";
    else
        add_simulated(passes, EBB_CHECKPOINTING, out);
    add_simulated(passes, EBB_HALF_BATCH, out);
}

/* Of the plans already made. */
static double least_slowdown(const ebb_comparison *comparison, uint64_t budget_bytes) {
    double least = INFINITY;
    EBB_EACH (result, comparison->results)
        if (!result->baseline && !result->external && result->plan.footprint_bytes <= budget_bytes)
            least = fmin(least, ebb_slowdown_of_plan(&result->plan));
    return least;
}

/* A setting needs no change to the script, so it wins whenever it meets the budget. */
static bool is_better(const ebb_alternatives *all, const ebb_alternative *a) {
    if (a->kind == EBB_STOCK || a->kind == EBB_EXPANDABLE)
        return all->budget_bytes;
    return a->slowdown + MIN_LEAD < a->planned_slowdown &&
           !(a->kind == EBB_HALF_BATCH && all->has_batch_norm);
}

static ebb_status compare(const ebb_analyzed_trace *analyzed, const ebb_planner_config *config,
                          const ebb_comparison *comparison, ebb_alternatives *out, ebb_error *err) {
    uint64_t stock_bytes = out->list.at->footprint_bytes, budget_bytes = out->budget_bytes;
    EBB_EACH (a, out->list) {
        a->contends = budget_bytes
                          ? a->footprint_bytes <= budget_bytes &&
                                (a->kind == EBB_STOCK || stock_bytes > budget_bytes)
                          : (double)a->footprint_bytes < (1 - MIN_SAVING) * (double)stock_bytes;
        if (!a->contends)
            continue;
        a->planned_slowdown =
            least_slowdown(comparison, budget_bytes ? budget_bytes : a->footprint_bytes);
        if (ebb_has_own_plan(out, a) && a->planned_slowdown > 0) {
            ebb_trial_plan trial;
            EBB_TRY(ebb_try_budget(analyzed, config, a->footprint_bytes, &trial, err));
            a->planned_slowdown = fmin(a->planned_slowdown, trial.slowdown);
            out->timed_out |= trial.timed_out;
        }
        a->better = is_better(out, a);
    }
    return EBB_OK;
}

ebb_status ebb_alternatives_find(const ebb_analyzed_trace *analyzed,
                                 const ebb_planner_config *config, const ebb_comparison *comparison,
                                 ebb_alternatives *alternatives, ebb_error *err) {
    *alternatives =
        (ebb_alternatives){.budget_bytes = config->budget_count == 1 ? *config->budgets_bytes : 0};
    if (ebb_why_no_swaps(analyzed) || ebb_has_workers(&analyzed->parts) ||
        analyzed->oom_need_bytes || analyzed->steps.kind == EBB_STEPS_NONE ||
        analyzed->cycle.step_ns <= 0 || !ebb_smallest_result(comparison))
        return EBB_OK;
    ebb_progress_begin("simulating checkpointing");
    ebb_passes passes;
    ebb_passes_find(&analyzed->trace, &analyzed->steps, &passes);
    if (passes.list.count)
        simulate(&passes, alternatives);
    ebb_passes_free(&passes);
    ebb_progress_end();
    return alternatives->list.count ? compare(analyzed, config, comparison, alternatives, err)
                                    : EBB_OK;
}

void ebb_alternatives_free(ebb_alternatives *alternatives) {
    free(alternatives->list.at);
    *alternatives = (ebb_alternatives){0};
}

const ebb_alternative *ebb_alternative_of(const ebb_alternatives *alternatives,
                                          ebb_alternative_kind kind) {
    EBB_EACH (a, alternatives->list)
        if (a->kind == kind)
            return a;
    return NULL;
}
