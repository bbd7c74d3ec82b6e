#include "tool/alternatives/passes.h"

#include "base/binary_search.h"
#include "base/kernel_names.h"
#include "base/text.h"

enum { SCALAR_BYTES = 512 }; /* a profiler rounds a scalar's size up to this */

static bool contains_any(const char *name, const char *const *words) {
    while (*words && !strcasestr(name, *words))
        words++;
    return *words;
}

static uint8_t traits_of(const char *name) {
    static const char *const products[] = {"linear",    "matmul", "conv", "einsum",
                                           "attention", "attn",   "gemm", NULL};
    static const char *const result_savers[] = {"relu", "sigmoid", "tanh", "softmax", NULL};
    static const char *const attentions[] = {"attention", "attn", "softmax", NULL};
    static const char *const batch_norms[] = {"batch_norm", "BatchNorm", NULL};
    bool product = (contains_any(name, products) || ebb_has_suffix(name, "mm")) &&
                   !strstr(name, "upsample") && !strcasestr(name, "convert");
    return (uint8_t)((product ? EBB_OP_PRODUCT : 0) |
                     (strcasestr(name, "backward") ? EBB_OP_BACKWARD : 0) |
                     (contains_any(name, result_savers) ? EBB_OP_SAVES_RESULT : 0) |
                     (contains_any(name, batch_norms) ? EBB_OP_BATCH_NORM : 0) |
                     (contains_any(name, attentions) ? EBB_OP_ATTENTION : 0) |
                     (ebb_is_inductor_kernel(name) ? EBB_OP_COMPILED : 0) |
                     (ebb_has_suffix(name, "ones_like") ? EBB_OP_ONES_LIKE : 0));
}

ebb_block_range ebb_blocks_of_ops(const ebb_passes *passes, uint32_t from, uint32_t to) {
    const ebb_block *blocks = passes->trace->blocks.at;
    size_t count = passes->trace->blocks.count;
    uint32_t begin = ebb_op_event(passes, from), end = ebb_op_event(passes, to);
    return (ebb_block_range){(uint32_t)EBB_PARTITION_POINT(i, count, blocks[i].alloc_event < begin),
                             (uint32_t)EBB_PARTITION_POINT(i, count, blocks[i].alloc_event < end)};
}

/* Autograd begins by giving the loss a gradient of one. */
static bool seeds_gradient(const ebb_passes *p, uint32_t op) {
    if (!ebb_op_is(p, op, EBB_OP_ONES_LIKE))
        return false;
    ebb_block_range made = ebb_blocks_of_ops(p, op, op + 1);
    return made.end > made.begin && p->trace->blocks.at[made.begin].size_bytes <= SCALAR_BYTES;
}

bool ebb_has_op(const ebb_passes *p, uint32_t from, uint32_t to, unsigned traits) {
    while (from < to && !ebb_op_is(p, from, traits))
        from++;
    return from < to;
}

static uint32_t after_last(const ebb_passes *p, uint32_t from, uint32_t to, unsigned traits) {
    while (to > from && !ebb_op_is(p, to - 1, traits))
        to--;
    return to;
}

/* A step with gradient accumulation has several passes. */
static void split_step(ebb_passes *p, uint32_t first, uint32_t end) {
    EBB_VEC(uint32_t) starts = {0};
    for (uint32_t op = first; op < end; op++)
        if (seeds_gradient(p, op))
            EBB_PUSH(starts, op);
    for (uint32_t op = first; !starts.count && op < end; op++)
        if (ebb_op_is(p, op, EBB_OP_BACKWARD))
            EBB_PUSH(starts, op);
    bool named = ebb_has_op(p, first, end, EBB_OP_BACKWARD);
    for (size_t i = 0; i < starts.count; i++) {
        bool last = i + 1 == starts.count;
        ebb_pass pass = {first, starts.at[i], .limit = last ? end : starts.at[i + 1]};
        if (named && !ebb_has_op(p, pass.backward, pass.limit, EBB_OP_BACKWARD))
            continue;
        pass.end =
            after_last(p, pass.backward, pass.limit, EBB_OP_BACKWARD | (last ? EBB_OP_PRODUCT : 0));
        if (pass.end > pass.backward && ebb_has_op(p, pass.forward, pass.backward, EBB_OP_PRODUCT))
            EBB_PUSH(p->list, pass);
        first = pass.end;
    }
    free(starts.at);
}

/* Steps without marks may begin anywhere in a pass, so they are not used to divide the trace. */
static void split_trace(ebb_passes *p) {
    const ebb_trace *trace = p->trace;
    uint32_t first = 0;
    for (size_t i = 0; p->steps->kind == EBB_STEPS_MARKED && i < trace->events.count; i++)
        if (trace->events.at[i].kind == EBB_EVENT_STEP) {
            uint32_t end = ebb_spans_before(&p->ops, i);
            split_step(p, first, end);
            first = end;
            p->end_event = i + 1;
        }
    if (p->steps->kind == EBB_STEPS_MARKED)
        return;
    split_step(p, 0, (uint32_t)p->ops.count);
    p->end_event = trace->events.count;
    if (p->list.count > 1)
        p->end_event = ebb_op_event(p, p->list.at[p->list.count - 1].end);
}

/* A cast is half the size of a block that outlives the pass. Old recordings show it inside the
 * product that needs it. */
static void mark_weight_casts(ebb_passes *p, const ebb_pass *pass, uint32_t op) {
    const ebb_block *blocks = p->trace->blocks.at;
    ebb_block_range made = ebb_blocks_of_ops(p, op, op + 1);
    bool product = ebb_op_is(p, op, EBB_OP_PRODUCT);
    if (made.end - made.begin <= product ||
        (!product && !strstr(ebb_name(&p->trace->names, p->ops.at[op].name), "to")))
        return;
    EBB_EACH_EVENT (event, p->trace, &p->ops.at[op]) {
        if (event->kind != EBB_EVENT_READ || event->subject >= made.begin ||
            blocks[event->subject].free_event < ebb_op_event(p, pass->limit))
            continue;
        uint32_t cast = made.begin;
        while (cast < made.end && 2 * blocks[cast].size_bytes != blocks[event->subject].size_bytes)
            cast++;
        if (cast < made.end)
            p->uses[cast].weight_cast = true;
    }
}

static void find_uses(ebb_passes *p, const ebb_pass *pass) {
    ebb_block_range own = ebb_blocks_of_ops(p, pass->forward, pass->backward);
    for (uint32_t op = pass->forward; op < pass->limit; op++) {
        bool forward = op < pass->backward;
        EBB_EACH_EVENT (event, p->trace, &p->ops.at[op]) {
            if (!ebb_refers_to_block(event) || event->kind == EBB_EVENT_FREE ||
                event->subject < own.begin || event->subject >= own.end)
                continue;
            ebb_pass_uses *uses = &p->uses[event->subject];
            if (forward)
                uses->last_forward = op;
            else
                uses->first_backward = EBB_MIN(uses->first_backward, op);
        }
        if (forward) {
            p->traits |= p->name_traits[p->ops.at[op].name];
            mark_weight_casts(p, pass, op);
        }
    }
}

void ebb_passes_find(const ebb_trace *trace, const ebb_steps *steps, ebb_passes *passes) {
    *passes =
        (ebb_passes){trace, steps, .name_traits = EBB_NEW(uint8_t, trace->names.starts.count)};
    passes->ops = ebb_op_spans_of(trace);
    bool *known = EBB_NEW(bool, trace->names.starts.count);
    EBB_EACH (op, passes->ops) {
        if (!known[op->name])
            passes->name_traits[op->name] = traits_of(ebb_name(&trace->names, op->name));
        known[op->name] = true;
    }
    free(known);
    split_trace(passes);
    if (!passes->list.count)
        return;
    passes->uses = EBB_NEW(ebb_pass_uses, trace->blocks.count);
    for (size_t block = 0; block < trace->blocks.count; block++)
        passes->uses[block] = (ebb_pass_uses){EBB_NONE, EBB_NONE, false};
    EBB_EACH (pass, passes->list)
        find_uses(passes, pass);
}

void ebb_passes_free(ebb_passes *passes) {
    free(passes->ops.at);
    free(passes->name_traits);
    free(passes->list.at);
    free(passes->uses);
}

double ebb_slowdown_of(const ebb_passes *passes, const double *added_ns) {
    const ebb_steps *steps = passes->steps;
    size_t count = ebb_count_timed_steps(passes->trace, steps->steady.at, steps->steady.count);
    int64_t *millionths = EBB_NEW(int64_t, count);
    for (size_t i = 0; i < count; i++) {
        double more_ns = 0, step_ns = 0;
        uint32_t end = ebb_spans_before(&passes->ops, steps->steady.at[i].end);
        for (uint32_t op = ebb_spans_before(&passes->ops, steps->steady.at[i].begin); op < end;
             op++) {
            more_ns += added_ns[op];
            step_ns += (double)passes->ops.at[op].duration_ns;
        }
        millionths[i] = step_ns > 0 ? (int64_t)EBB_MIN(1e6 * more_ns / step_ns, 1e12) : 0;
    }
    double slowdown = (double)ebb_median(millionths, count) / 1e6;
    free(millionths);
    return slowdown;
}
