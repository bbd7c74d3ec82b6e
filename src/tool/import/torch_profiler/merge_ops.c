/* Builds the ops of a merged trace. An op is an outermost operator that gave the device work, and
 * lasts as long as that work on the main stream. Idle time is left out: the observer slows the
 * host, and the gaps would hide copies that a real step has no time for. */
#include "base/binary_search.h"
#include "tool/import/torch_profiler/call_stacks.h"
#include "tool/import/torch_profiler/merge.h"

#include "base/radix_sort.h"

enum { HAS_WORK = 1, SIDE_STREAM = 2 };

typedef struct {
    ebb_merge *merge;
    const ebb_kineto_calls *calls;
    uint32_t *call_nodes; /* by call, or EBB_NONE */
    uint32_t *launchers;  /* by work: the innermost node that queued it, or EBB_NONE */
    uint8_t *flags;       /* by node */
    uint32_t main_stream;
} op_finder;

static bool is_in_scope(const ebb_merge *merge, const ebb_kineto_work *record) {
    return record->device == merge->profile.gpu.ordinal &&
           ebb_merge_covers(merge, record->launch.time_ns);
}

static void find_main_stream(op_finder *f) {
    ebb_map counts = {0};
    uint32_t max_count = 0;
    EBB_EACH (record, f->merge->kineto->work)
        if (is_in_scope(f->merge, record)) {
            uint32_t count = ebb_map_get(&counts, record->work.stream);
            count = count == EBB_NONE ? 1 : count + 1;
            ebb_map_put(&counts, record->work.stream, count);
            f->main_stream = count > max_count ? record->work.stream : f->main_stream;
            max_count = EBB_MAX(max_count, count);
        }
    f->merge->timed_by_host = !max_count;
    ebb_map_free(&counts);
}

static void find_launchers(op_finder *f) {
    const ebb_merge *merge = f->merge;
    memset(f->call_nodes, 0xff, f->calls->count * sizeof *f->call_nodes);
    for (uint32_t node = merge->matching->begin; node < merge->matching->end; node++)
        if (merge->matching->calls[node] != EBB_NONE)
            f->call_nodes[merge->matching->calls[node]] = node;
    for (size_t i = 0; i < f->calls->count; i++)
        if (f->call_nodes[i] == EBB_NONE && f->calls->at[i].parent != EBB_NONE)
            f->call_nodes[i] = f->call_nodes[f->calls->at[i].parent];
    for (size_t i = 0; i < merge->kineto->work.count; i++) {
        const ebb_kineto_work *record = &merge->kineto->work.at[i];
        const ebb_kineto_call *call =
            is_in_scope(merge, record)
                ? ebb_kineto_call_at(f->calls, record->launch.thread, record->launch.time_ns)
                : NULL;
        f->launchers[i] = call ? f->call_nodes[call - f->calls->at] : EBB_NONE;
        if (f->launchers[i] != EBB_NONE)
            f->flags[f->launchers[i]] |=
                HAS_WORK | (record->work.stream == f->main_stream ? 0 : SIDE_STREAM);
    }
}

bool ebb_merge_node_does_work(const ebb_merge *merge, const ebb_execution_node *node) {
    bool here = false, views = false, changes = false;
    for (size_t i = 0; i < node->tensor_count; i++) {
        const ebb_execution_tensor *tensor = &merge->execution->tensors.at[node->first_tensor + i];
        here |= tensor->device == merge->profile.gpu.ordinal;
        views |= tensor->is_output && !tensor->is_new_storage;
        changes |= tensor->is_new_storage || tensor->written;
    }
    return here && (changes || !views);
}

/* A node with no schema is an operator if it queues work itself, as one for a Triton kernel does.
 */
static void list_ops(op_finder *f) {
    ebb_merge *merge = f->merge;
    const ebb_op_matching *matching = merge->matching;
    const ebb_execution_node *nodes = merge->execution->nodes.at;
    uint32_t *outer = merge->node_ops; /* holds each op's node at first, and its index afterwards */
    for (uint32_t i = matching->begin; i < matching->end; i++) {
        outer[i] = nodes[i].parent == EBB_NONE ? EBB_NONE : outer[nodes[i].parent];
        if (outer[i] == EBB_NONE && matching->calls[i] != EBB_NONE &&
            (nodes[i].has_schema || f->flags[i]))
            outer[i] = i;
        if (outer[i] != EBB_NONE)
            f->flags[outer[i]] |= f->flags[i];
    }
    int64_t done_ns = 0;
    for (uint32_t i = matching->begin; i < matching->end; i++) {
        if (outer[i] != i) {
            outer[i] = outer[i] == EBB_NONE ? EBB_NONE : outer[outer[i]];
        } else if (merge->timed_by_host ? ebb_merge_node_does_work(merge, &nodes[i])
                                        : f->flags[i] != 0) {
            const ebb_kineto_call *call = &f->calls->at[matching->calls[i]];
            const char *name =
                ebb_strip_autograd_prefix(ebb_name(&merge->kineto->names, call->name));
            outer[i] = (uint32_t)merge->ops.count;
            done_ns = EBB_MAX(done_ns, call->end_ns);
            EBB_PUSH(merge->ops, {{call->begin_ns, done_ns},
                                  0,
                                  merge->timed_by_host ? call->end_ns - call->begin_ns : 0,
                                  ebb_names_add(&merge->profile.names, name),
                                  nodes[i].has_schema,
                                  f->flags[i] & SIDE_STREAM});
        } else {
            outer[i] = EBB_NONE;
        }
    }
}

uint32_t ebb_merge_slot_at(const ebb_merge *merge, int64_t time_ns) {
    size_t low = EBB_PARTITION_POINT(i, merge->ops.count, merge->ops.at[i].host.end_ns < time_ns);
    return (uint32_t)(2 * low +
                      (low < merge->ops.count && merge->ops.at[low].host.begin_ns <= time_ns));
}

/* Saturates just past the time limit, so that the trace is refused later. */
static int64_t add_saturating(int64_t time_ns, int64_t more_ns) {
    return more_ns > EBB_MAX_TIME_NS - time_ns ? EBB_MAX_TIME_NS + 1 : time_ns + more_ns;
}

/* Work that no node queued goes to the op before it. */
static void time_ops(op_finder *f) {
    ebb_merge *merge = f->merge;
    EBB_VEC(ebb_keyed) order = {0};
    for (uint32_t i = 0; merge->ops.count && i < merge->kineto->work.count; i++) {
        const ebb_kineto_work *record = &merge->kineto->work.at[i];
        uint32_t op = f->launchers[i] == EBB_NONE ? EBB_NONE : merge->node_ops[f->launchers[i]];
        if (op == EBB_NONE)
            op = (EBB_MAX(ebb_merge_slot_at(merge, record->launch.time_ns), 1) - 1) / 2;
        if (is_in_scope(merge, record))
            EBB_PUSH(order, {op, i});
    }
    ebb_sort_keyed(order.at, order.count);
    int64_t now_ns = 0;
    for (size_t i = 0, next = 0; i < merge->ops.count; i++) {
        ebb_merged_op *op = &merge->ops.at[i];
        op->start_ns = now_ns;
        now_ns = add_saturating(now_ns, op->duration_ns);
        for (; next < order.count && order.at[next].key == i; next++) {
            ebb_gpu_work work = merge->kineto->work.at[order.at[next].index].work;
            work.end_ns = add_saturating(now_ns, work.end_ns - work.start_ns);
            work.start_ns = now_ns;
            work.op = (uint32_t)i;
            work.name =
                ebb_names_add(&merge->profile.names, ebb_name(&merge->kineto->names, work.name));
            now_ns = work.stream == f->main_stream ? work.end_ns : now_ns;
            EBB_PUSH(merge->work, work);
        }
        op->duration_ns = now_ns - op->start_ns;
    }
    free(order.at);
}

void ebb_merge_ops(ebb_merge *merge) {
    const ebb_kineto_calls *calls = &merge->kineto->calls[EBB_KINETO_CALL_OP];
    size_t node_count = merge->execution->nodes.count;
    op_finder f = {merge,
                   calls,
                   EBB_NEW(uint32_t, calls->count),
                   EBB_NEW(uint32_t, merge->kineto->work.count),
                   EBB_NEW(uint8_t, node_count),
                   0};
    merge->node_ops = EBB_NEW(uint32_t, node_count);
    memset(merge->node_ops, 0xff, node_count * sizeof *merge->node_ops);
    find_main_stream(&f);
    find_launchers(&f);
    list_ops(&f);
    time_ops(&f);
    free(f.call_nodes);
    free(f.launchers);
    free(f.flags);
}
