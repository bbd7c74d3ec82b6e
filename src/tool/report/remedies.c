/* A report's list of what to try, in order: what removes the cause, then what needs no change to
 * the script, then the changes that the breakdown supports. */
#include "tool/allocators/torch_history_limits.h"
#include "tool/diagnosis/savings.h"
#include "tool/report/suggested_budget.h"

#include <inttypes.h>

/* A change to the script is listed only if it saves this much of the peak. */
enum { MIN_SAVING_PERCENT = 10, MAX_REMEDIES = 5 };

/* A GPU counts as underused if it peaks below two thirds of the fullest, but not if it holds only a
 * stray tensor. */
static bool is_underused(uint64_t peak_bytes, uint64_t most_bytes) {
    return peak_bytes < most_bytes / 3 * 2 && peak_bytes >= most_bytes / 100;
}

static void add_cause(const ebb_report *report, ebb_lines *list) {
    const ebb_trace *trace = &report->analyzed->trace;
    const ebb_diagnosis *d = &report->profile->diagnosis;
    const ebb_free_memory *cached = ebb_cached_memory(d);
    uint32_t site = d->oom.change ? d->oom.change->site : EBB_NONE;
    if (d->cause == EBB_CAUSE_LEAK)
        ebb_add_line(list,
                     "Stop keeping those tensors: in lists, logs and totals, store .item() or "
                     ".detach().cpu().");
    if (d->cause == EBB_CAUSE_REQUEST)
        ebb_add_line(list,
                     "Check the shapes %s%s, or work in chunks. No setting or offloading can "
                     "make one tensor fit.",
                     site == EBB_NONE ? "in the call that failed" : "at ",
                     site == EBB_NONE ? "" : ebb_short_site(ebb_name(&trace->names, site)));
    if (d->cause == EBB_CAUSE_LIMIT)
        ebb_add_line(list, "Raise or remove the limit, since the GPU had room.");
    if (d->cause == EBB_CAUSE_OUTSIDE ||
        (d->cause == EBB_CAUSE_REQUEST && !trace->history.capacity_bytes))
        ebb_add_line(list, "See in nvidia-smi whether other processes hold part of the GPU.");
    if (d->cause == EBB_CAUSE_STREAMS)
        ebb_add_line(list, "Allocate on fewer streams, for example by reusing one side stream.");
    if (cached->pool.private_pool && (d->cause == EBB_CAUSE_PRIVATE_POOL ||
                                      (d->oom.change && cached->bytes[EBB_FREE_OTHER_POOL] >=
                                                            (int64_t)d->oom.change->size_bytes))) {
        ebb_add_line(list, "Delete the graph or MemPool once you are done with it, and call "
                           "torch.cuda.empty_cache().");
        ebb_add_line(list, "Let graphs share one pool, or turn them off (in torch.compile, use the "
                           "default mode).");
    } else if (d->cause == EBB_CAUSE_PRIVATE_POOL) {
        ebb_add_line(list, "Free memory before the capture, since a private pool cannot use the "
                           "default pool's cache.");
    }
}

static void add_setting(const ebb_report *report, ebb_lines *list) {
    const ebb_torch_setting *setting = ebb_suggested_setting(report);
    if (setting && *setting->text)
        ebb_add_line(list, "Set PYTORCH_CUDA_ALLOC_CONF=%s, which needs no change to the script.",
                     setting->text);
    else if (setting)
        ebb_add_line(list, "Unset PYTORCH_CUDA_ALLOC_CONF.");
}

static void add_imbalance(const ebb_report *report, ebb_lines *list) {
    const ebb_trace *trace = &report->analyzed->trace;
    uint64_t most_bytes = trace->peak_load_bytes, least_bytes = most_bytes;
    char *name = NULL;
    EBB_EACH (other, trace->gpu.other_peaks)
        if (other->peak_bytes < least_bytes && is_underused(other->peak_bytes, most_bytes)) {
            least_bytes = other->peak_bytes;
            free(name);
            name = ebb_format("GPU %" PRIu32, other->ordinal);
        }
    for (size_t i = 0; report->job && i < report->job->members.count; i++) {
        const ebb_rank_member *other = &report->job->members.at[i];
        if (other->peak_load_bytes < least_bytes &&
            is_underused(other->peak_load_bytes, most_bytes)) {
            least_bytes = other->peak_load_bytes;
            free(name);
            name = ebb_rank_member_name(report->job, other);
        }
    }
    if (name)
        ebb_add_line(list, "Spread the work more evenly: this GPU peaks at %s, and %s at only %s.",
                     ebb_size_text(most_bytes).text, name, ebb_size_text(least_bytes).text);
    free(name);
}

static bool is_worthwhile(const ebb_savings *s, int64_t bytes) {
    return bytes > 0 && bytes >= s->need_bytes / 100 * MIN_SAVING_PERCENT;
}

static bool is_listed(const ebb_report *report, ebb_alternative_kind kind) {
    return ebb_simulated(report, kind) && ebb_simulated(report, kind)->better;
}

/* Those that the simulation found better than ebbtide, the faster first. */
static void add_better_choices(const ebb_report *report, ebb_lines *list) {
    ebb_alternative_kind kinds[] = {EBB_HALF_BATCH, EBB_CHECKPOINTING};
    bool reversed =
        is_listed(report, kinds[0]) && is_listed(report, kinds[1]) &&
        ebb_simulated(report, kinds[1])->slowdown < ebb_simulated(report, kinds[0])->slowdown;
    for (size_t i = 0; i < EBB_LENGTH(kinds); i++) {
        const ebb_alternative *a = ebb_simulated(report, kinds[i ^ reversed]);
        if (a && a->better)
            ebb_add_line(list, "%s: it needs %s, and is %.0f%% slower.",
                         a->kind == EBB_HALF_BATCH ? "Halve the batch and accumulate gradients"
                                                   : "Use gradient checkpointing",
                         ebb_size_text(a->footprint_bytes).text, 100 * a->slowdown);
    }
}

/* Where the report has a table of alternatives, the list must agree with it. */
static int64_t simulated_saving(const ebb_report *report, ebb_alternative_kind kind,
                                int64_t rough_bytes) {
    const ebb_alternative *a = ebb_simulated(report, kind);
    return a ? (int64_t)ebb_simulated(report, EBB_STOCK)->load_bytes - (int64_t)a->load_bytes
             : rough_bytes;
}

/* The range must reach below the plan that was found. */
static void add_budget_range(const ebb_report *report, const ebb_plan *plan, ebb_lines *list) {
    double percent = ebb_percent(plan->footprint_bytes, report->analyzed->trace.peak_load_bytes);
    const char *range = percent > 50 ? "40%:100%:10%" : percent > 15 ? "10%:50%:5%" : NULL;
    if (range)
        ebb_add_line(list, "To see what a smaller budget would cost, add --budget %s.", range);
}

/* A job that failed before its first backward pass may or may not be training. */
static void add_script_changes(const ebb_report *report, ebb_lines *list) {
    const ebb_diagnosis *d = &report->profile->diagnosis;
    ebb_savings s = ebb_estimate_savings(&report->analyzed->trace, d);
    bool may_train = s.trains || (d->oom.fatal && !d->growth.steps.count);
    if (is_worthwhile(&s, s.in_place_bytes))
        ebb_add_line(list,
                     "Update the weights in place (fused=True in torch.optim): up to %s less.",
                     ebb_size_text((uint64_t)s.in_place_bytes).text);
    int64_t half_bytes = simulated_saving(report, EBB_HALF_BATCH, s.half_batch_bytes),
            checkpoint_bytes = simulated_saving(report, EBB_CHECKPOINTING, s.checkpoint_bytes);
    if (is_worthwhile(&s, half_bytes) && !is_listed(report, EBB_HALF_BATCH))
        ebb_add_line(list, "Use a smaller batch%s: half of it needs about %s less.",
                     may_train ? " and accumulate gradients" : "",
                     ebb_size_text((uint64_t)half_bytes).text);
    bool checkpoints =
        is_worthwhile(&s, checkpoint_bytes) && may_train && !is_listed(report, EBB_CHECKPOINTING);
    if (checkpoints && ebb_simulated(report, EBB_CHECKPOINTING))
        ebb_add_line(list, "Use gradient checkpointing: it needs about %s less.",
                     ebb_size_text((uint64_t)checkpoint_bytes).text);
    else if (checkpoints)
        ebb_add_line(list, "Use gradient checkpointing%s: activations add %s to the peak.",
                     s.trains ? "" : ", or no_grad if this is not training",
                     ebb_size_text((uint64_t)checkpoint_bytes).text);
    if (is_worthwhile(&s, s.half_batch_bytes) && !s.has_half_precision)
        ebb_add_line(list,
                     "If it runs in float32, use mixed precision (torch.autocast): up to %s less.",
                     ebb_size_text((uint64_t)s.half_batch_bytes).text);
    if (is_worthwhile(&s, s.state_bytes))
        ebb_add_line(list, "Use an 8-bit optimizer, or shard its state over GPUs: about %s less.",
                     ebb_size_text((uint64_t)s.state_bytes).text);
}

static bool is_good_answer(const ebb_report *report, const ebb_strategy_result *result) {
    return result && result->fits &&
           ebb_slowdown_percent(&result->plan) <= EBB_MAX_SENSIBLE_SLOWDOWN_PERCENT &&
           (result->plan.budget_bytes ||
            result->plan.footprint_bytes < report->analyzed->trace.peak_load_bytes / 100 * 95);
}

static void add_plan(const ebb_report *report, const ebb_strategy_result *result, ebb_lines *list) {
    const ebb_plan *plan = &result->plan;
    char budget[64] = "";
    if (!result->fits || report->config->budget_count > 1)
        snprintf(budget, sizeof budget, " for --budget %s", ebb_round_budget_text(result).text);
    if (!result->fits)
        ebb_add_line(list, "If you can spare that much, plan%s: steps up to %.0f%% slower.", budget,
                     ebb_slowdown_percent(plan));
    else if (plan->budget_bytes || is_good_answer(report, result))
        ebb_add_line(list, "Run the same script under a plan%s: it needs %s, and is %.1f%% slower.",
                     budget, ebb_size_text(plan->footprint_bytes).text, ebb_slowdown_percent(plan));
}

static void add_more_history(const ebb_report *report, ebb_lines *list) {
    const ebb_trace *trace = &report->analyzed->trace;
    const ebb_diagnosis *d = &report->profile->diagnosis;
    if (ebb_is_snapshot_without_history(trace))
        ebb_add_line(list, "Call torch.cuda.memory._record_memory_history() before building the "
                           "model, and dump again.");
    else if (trace->origin.source == EBB_SOURCE_SNAPSHOT && ebb_is_history_short(trace))
        ebb_add_line(
            list,
            "This history has no whole step: record from the start, with a larger max_entries.");
    else if (trace->origin.source == EBB_SOURCE_PROFILE && d->cause == EBB_CAUSE_FRAGMENTATION &&
             !ebb_suggested_setting(report))
        ebb_add_line(list, "Take a memory snapshot, which shows why the cache was not used.");
}

void ebb_add_remedies(const ebb_report *report, ebb_lines *list) {
    const ebb_trace *trace = &report->analyzed->trace;
    ebb_cause cause = report->profile->diagnosis.cause;
    bool from_torch = ebb_is_from_torch(trace->origin.source);
    if (!from_torch && !ebb_is_recording(trace->origin.source))
        return;
    bool enough = ebb_setting_is_enough(report);
    if (enough)
        add_setting(report, list);
    if (enough && !report->analyzed->oom_need_bytes)
        return;
    add_cause(report, list);
    if (cause == EBB_CAUSE_REQUEST || (cause == EBB_CAUSE_LEAK && from_torch))
        return;
    if (!enough)
        add_setting(report, list);
    add_more_history(report, list);
    const ebb_strategy_result *result = from_torch ? NULL : ebb_suggested_result(report);
    bool good = is_good_answer(report, result);
    bool has_budget = report->config->budget_count == 1 && report->config->budgets_bytes[0];
    size_t before = list->count;
    if (has_budget)
        add_better_choices(report, list);
    bool answered = good || list->count > before;
    if (good)
        add_plan(report, result, list);
    if (!has_budget)
        add_better_choices(report, list);
    add_imbalance(report, list);
    if (!answered && ebb_uses_torch(trace) && !ebb_is_history_short(trace))
        add_script_changes(report, list);
    bool records = from_torch && !ebb_is_snapshot_without_history(trace);
    while (list->count >= MAX_REMEDIES)
        free(list->at[--list->count]);
    if (result && !good)
        add_plan(report, result, list);
    if (result && !result->plan.budget_bytes && !ebb_why_no_swaps(report->analyzed))
        add_budget_range(report, &result->plan, list);
    if (records)
        ebb_add_line(list, "Run 'ebbtide record' to see what offloading would save, with no change "
                           "to the script.");
}
