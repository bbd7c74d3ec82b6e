#include "tool/batches/batch_model.h"

#include "tool/batches/block_pairs.h"
#include "tool/steps/planned_sizes.h"

#include <math.h>

#define MIN_PAIRED_SHARE 0.6
#define POWER_TOLERANCE 0.25
#define RATIO_TOLERANCE 0.05

static const ebb_growth_law fixed = {0, 1}, proportional = {1, 1};

static double small_over_large(const ebb_batch_model *m) {
    return (double)m->small.batch / m->large.batch;
}

/* Two sizes cannot tell a curve from a line, so a size is taken to grow in a line unless it grew
 * clearly faster, as attention scores do with length. A size that jumped, or an op's temporary that
 * fits no whole power, comes from a change of algorithm. Where steps vary in length, so do the two
 * traces' longest steps, and only the power is fitted. */
static ebb_growth_law fit_law(const ebb_batch_model *m, uint64_t small_bytes, uint64_t large_bytes,
                              bool temporary) {
    if (large_bytes <= small_bytes)
        return fixed;
    double ratio = (double)small_bytes / (double)large_bytes, x = small_over_large(m);
    double power = small_bytes ? log(ratio) / log(x) : INFINITY;
    bool whole = fabs(power - round(power)) < POWER_TOLERANCE;
    if (m->small.analyzed->cycle.lengths_vary || m->large.analyzed->cycle.lengths_vary)
        return (ebb_growth_law){1, power > 1.75 && power < 2.5 ? 2 : 1};
    if (power > 3 + POWER_TOLERANCE || (temporary && power > 1 && (!whole || power > 2.5)))
        return proportional;
    power = power < 1 ? 1 : whole ? round(power) : power;
    return (ebb_growth_law){(1 - ratio) / (1 - pow(x, power)), power};
}

static bool is_temporary(const ebb_batch_model *m, const ebb_block *block) {
    uint32_t op = ebb_spans_before(&m->ops, block->alloc_event + 1);
    return op && block->free_event < m->ops.at[op - 1].end;
}

/* A block with no partner follows the paired blocks of its size, if they agree. Otherwise it is
 * taken to grow, unless it stays to the end. */
static void fit_sizes(ebb_batch_model *m, const uint32_t *partners) {
    const ebb_analyzed_trace *small = m->small.analyzed, *large = m->large.analyzed;
    ebb_planned_sizes small_sizes = ebb_plan_block_sizes(&small->trace, &small->steps),
                      large_sizes = ebb_plan_block_sizes(&large->trace, &large->steps);
    const uint64_t *small_bytes = small_sizes.bytes, *large_bytes = large_sizes.bytes;
    ebb_map fastest = {0}; /* by size: the block that grows most */
    for (uint32_t i = 0; i < large->trace.blocks.count; i++) {
        if (partners[i] == EBB_NONE)
            continue;
        m->laws[i] = fit_law(m, small_bytes[partners[i]], large_bytes[i],
                             is_temporary(m, &large->trace.blocks.at[i]));
        m->follows_batch |= fabs((double)small_bytes[partners[i]] / small_over_large(m) -
                                 (double)large_bytes[i]) < RATIO_TOLERANCE * (double)large_bytes[i];
        uint32_t other = ebb_map_get(&fastest, large_bytes[i]);
        if (other == EBB_NONE || m->laws[i].share > m->laws[other].share)
            ebb_map_put(&fastest, large_bytes[i], i);
    }
    for (uint32_t i = 0; i < large->trace.blocks.count; i++) {
        if (partners[i] != EBB_NONE)
            continue;
        uint32_t other = ebb_map_get(&fastest, large_bytes[i]);
        m->laws[i] = other != EBB_NONE                                  ? m->laws[other]
                     : large->trace.blocks.at[i].free_event == EBB_NONE ? fixed
                                                                        : proportional;
    }
    ebb_map_free(&fastest);
    ebb_planned_sizes_free(&small_sizes);
    ebb_planned_sizes_free(&large_sizes);
}

double ebb_growth_factor(const ebb_batch_model *model, uint32_t block, uint32_t batch) {
    ebb_growth_law law = model->laws[block];
    if (law.share <= 0)
        return 1;
    return fmax(1 - law.share + law.share * pow((double)batch / model->large.batch, law.power), 0);
}

/* An op's work follows the fastest-growing of its blocks. */
static double work_factor(const ebb_batch_model *m, const ebb_op_span *op, uint32_t batch) {
    double factor = 1;
    EBB_EACH_EVENT (event, &m->large.analyzed->trace, op) {
        if (!ebb_refers_to_block(event) || event->kind == EBB_EVENT_FREE)
            continue;
        double own = ebb_growth_factor(m, event->subject, batch);
        factor = fabs(own - 1) > fabs(factor - 1) ? own : factor;
    }
    return factor;
}

double ebb_time_factor(const ebb_batch_model *model, const ebb_op_span *op, uint32_t batch) {
    double share = model->time_shares[op->name];
    return share > 0 ? 1 - share + share * work_factor(model, op, batch) : 1;
}

static void add_step_times(const ebb_cycle *cycle, const ebb_names *names, double *by_name_ns) {
    EBB_EACH (op, cycle->ops) {
        uint32_t name = ebb_names_find(names, ebb_name(&cycle->names, op->name));
        if (name != EBB_NONE)
            by_name_ns[name] += (double)op->duration_ns;
    }
}

/* One op's times are too noisy to extend far, so the ops of each name are fitted together. A name
 * that shows no growth gets that of the whole step. `saved_ns` is what the smaller batch would save
 * if time were in proportion to work. */
static void fit_times(ebb_batch_model *m) {
    const ebb_analyzed_trace *large = m->large.analyzed;
    size_t count = large->trace.names.starts.count;
    double *small_ns = EBB_NEW(double, count), *large_ns = EBB_NEW(double, count),
           *taken_ns = EBB_NEW(double, count), *saved_ns = EBB_NEW(double, count);
    add_step_times(&m->small.analyzed->cycle, &large->trace.names, small_ns);
    add_step_times(&large->cycle, &large->trace.names, large_ns);
    ebb_event_range step = large->steps.steady.at[large->steps.reference];
    for (uint32_t i = ebb_spans_before(&m->ops, step.begin),
                  end = ebb_spans_before(&m->ops, step.end);
         i < end; i++) {
        const ebb_op_span *op = &m->ops.at[i];
        taken_ns[op->name] += (double)op->duration_ns;
        saved_ns[op->name] += (double)op->duration_ns * (1 - work_factor(m, op, m->small.batch));
    }
    double all_grown_ns = 0, all_saved_ns = 0;
    for (size_t name = 0; name < count; name++) {
        saved_ns[name] *= large_ns[name] / fmax(taken_ns[name], 1);
        all_grown_ns += saved_ns[name] > 0 ? large_ns[name] - small_ns[name] : 0;
        all_saved_ns += saved_ns[name];
    }
    for (size_t name = 0; name < count; name++) {
        double grown_ns = large_ns[name] - small_ns[name];
        double share = grown_ns > 0 ? grown_ns / fmax(saved_ns[name], 1)
                                    : all_grown_ns / fmax(all_saved_ns, 1);
        m->time_shares[name] = fmin(fmax(share, 0), 1);
    }
    free(small_ns);
    free(large_ns);
    free(taken_ns);
    free(saved_ns);
}

static ebb_status check_sample(const ebb_analyzed_trace *analyzed, ebb_error *err) {
    const ebb_trace *trace = &analyzed->trace;
    if (ebb_trace_ends_in_failure(trace) || analyzed->oom_need_bytes)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "--batches: %s ran out of memory partway through a step; give two batch "
                        "sizes that ran",
                        trace->title);
    if (!trace->blocks.count || ebb_is_snapshot_without_history(trace))
        return ebb_fail(err, EBB_BAD_INPUT, "--batches: %s has no history of allocations",
                        trace->title);
    if (ebb_has_workers(&analyzed->parts))
        return ebb_fail(err, EBB_BAD_INPUT,
                        "--batches: %s trains in several threads; record the job with one",
                        trace->title);
    return EBB_OK;
}

static double step_bytes(const ebb_analyzed_trace *analyzed) {
    double bytes = 0;
    EBB_EACH (block, analyzed->cycle.blocks)
        bytes += (double)block->size_bytes;
    return bytes;
}

ebb_status ebb_batch_model_fit(const ebb_batch_sample samples[2], ebb_batch_model *model,
                               ebb_error *err) {
    bool swapped = samples[0].batch > samples[1].batch;
    *model = (ebb_batch_model){samples[swapped], .large = samples[!swapped]};
    const ebb_analyzed_trace *small = model->small.analyzed, *large = model->large.analyzed;
    EBB_TRY(check_sample(small, err));
    EBB_TRY(check_sample(large, err));
    ebb_block_pairs pairs = ebb_pair_blocks(small, large);
    model->paired_share = pairs.paired_share;
    model->ops = ebb_op_spans_of(&large->trace);
    model->laws = EBB_NEW(ebb_growth_law, large->trace.blocks.count);
    model->time_shares = EBB_NEW(double, large->trace.names.starts.count);
    fit_sizes(model, pairs.partners);
    free(pairs.partners);
    if (model->paired_share < MIN_PAIRED_SHARE)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "--batches: %s and %s do not look like one job, since only %.0f%% of a "
                        "step's allocations match; record both in the same way, changing only the "
                        "batch size",
                        small->trace.title, large->trace.title, floor(100 * model->paired_share));
    if (step_bytes(large) <= step_bytes(small))
        return ebb_fail(err, EBB_BAD_INPUT,
                        "--batches: %s, at %u, allocates no more than %s, at %u; give the sizes in "
                        "the order of the traces",
                        large->trace.title, model->large.batch, small->trace.title,
                        model->small.batch);
    fit_times(model);
    return EBB_OK;
}

void ebb_batch_model_free(ebb_batch_model *model) {
    free(model->laws);
    free(model->ops.at);
    free(model->time_shares);
    *model = (ebb_batch_model){0};
}
