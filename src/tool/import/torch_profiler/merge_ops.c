/* An op is an outermost operator that gave the device work, and lasts as long as that work on the
 * main stream. The observer slows the host, and the idle time that this leaves would hide copies
 * that a real step has no time for. */
#include "tool/import/torch_profiler/call_stacks.h"
#include "tool/import/torch_profiler/merge.h"

#include "base/radix_sort.h"

enum { HAS_WORK = 1, ASIDE = 2 };

typedef struct {
    ebb_merge *join;
    const ebb_kineto_calls *calls;
    uint32_t *call_nodes; /* by call, or EBB_NONE */
    uint32_t *launchers;  /* by work: the innermost node that queued it, or EBB_NONE */
    uint8_t *traits;      /* by node */
    uint32_t main_stream;
} finder;

static bool is_ours(const ebb_merge *join, const ebb_kineto_work *record) {
    return record->device == join->profile.gpu.ordinal &&
           ebb_merge_covers(join, record->launch.time_ns);
}

static void find_main_stream(finder *f) {
    ebb_map counts = {0};
    uint32_t most = 0;
    EBB_EACH (record, f->join->kineto->work)
        if (is_ours(f->join, record)) {
            uint32_t count = ebb_map_get(&counts, record->work.stream);
            count = count == EBB_NONE ? 1 : count + 1;
            ebb_map_put(&counts, record->work.stream, count);
            f->main_stream = count > most ? record->work.stream : f->main_stream;
            most = EBB_MAX(most, count);
        }
    f->join->timed_by_host = !most;
    ebb_map_free(&counts);
}

static void find_launchers(finder *f) {
    const ebb_merge *join = f->join;
    memset(f->call_nodes, 0xff, f->calls->count * sizeof *f->call_nodes);
    for (uint32_t node = join->matching->begin; node < join->matching->end; node++)
        if (join->matching->calls[node] != EBB_NONE)
            f->call_nodes[join->matching->calls[node]] = node;
    for (size_t i = 0; i < f->calls->count; i++)
        if (f->call_nodes[i] == EBB_NONE && f->calls->at[i].parent != EBB_NONE)
            f->call_nodes[i] = f->call_nodes[f->calls->at[i].parent];
    for (size_t i = 0; i < join->kineto->work.count; i++) {
        const ebb_kineto_work *record = &join->kineto->work.at[i];
        const ebb_kineto_call *call =
            is_ours(join, record)
                ? ebb_kineto_call_at(f->calls, record->launch.thread, record->launch.time_ns)
                : NULL;
        f->launchers[i] = call ? f->call_nodes[call - f->calls->at] : EBB_NONE;
        if (f->launchers[i] != EBB_NONE)
            f->traits[f->launchers[i]] |=
                HAS_WORK | (record->work.stream == f->main_stream ? 0 : ASIDE);
    }
}

bool ebb_merge_node_does_work(const ebb_merge *join, const ebb_execution_node *node) {
    bool here = false, views = false, changes = false;
    for (size_t i = 0; i < node->tensor_count; i++) {
        const ebb_execution_tensor *tensor = &join->execution->tensors.at[node->first_tensor + i];
        here |= tensor->device == join->profile.gpu.ordinal;
        views |= tensor->is_output && !tensor->fresh;
        changes |= tensor->fresh || tensor->written;
    }
    return here && (changes || !views);
}

/* A node with no schema is an operator if it queues work itself, as one for a Triton kernel does.
 */
static void list_ops(finder *f) {
    ebb_merge *join = f->join;
    const ebb_op_matching *matching = join->matching;
    const ebb_execution_node *nodes = join->execution->nodes.at;
    uint32_t *outer = join->node_ops; /* at first, each op is known by its node */
    for (uint32_t i = matching->begin; i < matching->end; i++) {
        outer[i] = nodes[i].parent == EBB_NONE ? EBB_NONE : outer[nodes[i].parent];
        if (outer[i] == EBB_NONE && matching->calls[i] != EBB_NONE &&
            (nodes[i].has_schema || f->traits[i]))
            outer[i] = i;
        if (outer[i] != EBB_NONE)
            f->traits[outer[i]] |= f->traits[i];
    }
    int64_t done_ns = 0;
    for (uint32_t i = matching->begin; i < matching->end; i++) {
        if (outer[i] != i) {
            outer[i] = outer[i] == EBB_NONE ? EBB_NONE : outer[outer[i]];
        } else if (join->timed_by_host ? ebb_merge_node_does_work(join, &nodes[i])
                                       : f->traits[i] != 0) {
            const ebb_kineto_call *call = &f->calls->at[matching->calls[i]];
            const char *name =
                ebb_strip_autograd_prefix(ebb_name(&join->kineto->names, call->name));
            outer[i] = (uint32_t)join->ops.count;
            done_ns = EBB_MAX(done_ns, call->end_ns);
            EBB_PUSH(join->ops, {{call->begin_ns, done_ns},
                                 0,
                                 join->timed_by_host ? call->end_ns - call->begin_ns : 0,
                                 ebb_names_add(&join->profile.names, name),
                                 nodes[i].has_schema,
                                 f->traits[i] & ASIDE});
        } else {
            outer[i] = EBB_NONE;
        }
    }
}

uint32_t ebb_merge_slot_at(const ebb_merge *join, int64_t time_ns) {
    size_t low = 0, high = join->ops.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (join->ops.at[middle].host.end_ns < time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return (uint32_t)(2 * low +
                      (low < join->ops.count && join->ops.at[low].host.begin_ns <= time_ns));
}

/* Sums stop at the limit, where the trace refuses them. */
static int64_t later(int64_t time_ns, int64_t more_ns) {
    return more_ns > EBB_MAX_TIME_NS - time_ns ? EBB_MAX_TIME_NS + 1 : time_ns + more_ns;
}

/* Work that no node queued goes to the op before it. */
static void time_ops(finder *f) {
    ebb_merge *join = f->join;
    EBB_VEC(ebb_keyed) order = {0};
    for (uint32_t i = 0; join->ops.count && i < join->kineto->work.count; i++) {
        const ebb_kineto_work *record = &join->kineto->work.at[i];
        uint32_t op = f->launchers[i] == EBB_NONE ? EBB_NONE : join->node_ops[f->launchers[i]];
        if (op == EBB_NONE)
            op = (EBB_MAX(ebb_merge_slot_at(join, record->launch.time_ns), 1) - 1) / 2;
        if (is_ours(join, record))
            EBB_PUSH(order, {op, i});
    }
    ebb_sort_keyed(order.at, order.count);
    int64_t now_ns = 0;
    for (size_t i = 0, next = 0; i < join->ops.count; i++) {
        ebb_merged_op *op = &join->ops.at[i];
        op->start_ns = now_ns;
        now_ns = later(now_ns, op->duration_ns);
        for (; next < order.count && order.at[next].key == i; next++) {
            ebb_gpu_work work = join->kineto->work.at[order.at[next].index].work;
            work.end_ns = later(now_ns, work.end_ns - work.start_ns);
            work.start_ns = now_ns;
            work.op = (uint32_t)i;
            work.name =
                ebb_names_add(&join->profile.names, ebb_name(&join->kineto->names, work.name));
            now_ns = work.stream == f->main_stream ? work.end_ns : now_ns;
            EBB_PUSH(join->work, work);
        }
        op->duration_ns = now_ns - op->start_ns;
    }
    free(order.at);
}

void ebb_merge_ops(ebb_merge *join) {
    const ebb_kineto_calls *calls = &join->kineto->calls[EBB_KINETO_CALL_OP];
    size_t node_count = join->execution->nodes.count;
    finder f = {join,
                calls,
                EBB_NEW(uint32_t, calls->count),
                EBB_NEW(uint32_t, join->kineto->work.count),
                EBB_NEW(uint8_t, node_count),
                0};
    join->node_ops = EBB_NEW(uint32_t, node_count);
    memset(join->node_ops, 0xff, node_count * sizeof *join->node_ops);
    find_main_stream(&f);
    find_launchers(&f);
    list_ops(&f);
    time_ops(&f);
    free(f.call_nodes);
    free(f.launchers);
    free(f.traits);
}
