/* Since torch 2.3, the two files of a run share record function ids. Without those, the two
 * sequences of names are aligned starting from a name that is rare in both, which can find one step
 * in a profile of many. */
#include "tool/import/torch_profiler/op_matching.h"

#include "base/radix_sort.h"

#include <string.h>

enum {
    ANCHORS = 3,
    TRIES = 16,         /* positions tried for each anchor */
    MAX_SKIP = 128,     /* names that may be skipped to resynchronize */
    RESYNC_MATCHES = 4, /* names that must then agree */
};

/* A node or call, with its name as numbered in the profiler trace. Lists are in order of start
 * time. */
typedef struct {
    uint32_t name, index;
} named_item;

typedef EBB_VEC(named_item) named_items;

typedef struct {
    const ebb_execution_trace *execution;
    const ebb_kineto_calls *calls;
    named_items nodes, timed;
    uint32_t *node_counts, *call_counts; /* by name */
} op_matcher;

static void list_names(op_matcher *m, const ebb_names *names) {
    EBB_EACH (call, *m->calls)
        m->call_counts[call->name]++;
    EBB_EACH (node, m->execution->nodes) {
        uint32_t name = ebb_names_find(names, ebb_name(&m->execution->names, node->name));
        if (name == EBB_NONE || !m->call_counts[name])
            continue;
        m->node_counts[name]++;
        EBB_PUSH(m->nodes, {name, (uint32_t)(node - m->execution->nodes.at)});
    }
    EBB_VEC(ebb_keyed) order = {0};
    EBB_EACH (call, *m->calls)
        if (m->node_counts[call->name])
            EBB_PUSH(order, {call->begin_ns, (uint32_t)(call - m->calls->at)});
    ebb_sort_keyed(order.at, order.count);
    EBB_EACH (next, order)
        EBB_PUSH(m->timed, {m->calls->at[next->index].name, next->index});
    free(order.at);
}

/* Ids restart in every process, so some may match those of another run by chance. */
static bool match_ids(const op_matcher *m, uint32_t *calls) {
    ebb_map by_id = {0};
    size_t found = 0, wrong = 0;
    EBB_EACH (call, m->timed)
        if (m->calls->at[call->index].function_id)
            ebb_map_put(&by_id, m->calls->at[call->index].function_id, call->index);
    EBB_EACH (node, m->nodes) {
        uint32_t call = ebb_map_get(&by_id, m->execution->nodes.at[node->index].function_id);
        bool same = call != EBB_NONE && m->calls->at[call].name == node->name;
        calls[node->index] = same ? call : EBB_NONE;
        found += same;
        wrong += call != EBB_NONE && !same;
    }
    ebb_map_free(&by_id);
    return found > 100 * wrong && 2 * found > EBB_MIN(m->nodes.count, m->timed.count);
}

/* A position in both lists. Going below 0 wraps around, and so is out of range. */
typedef struct {
    size_t node, call;
} op_cursor;

static bool is_inside(const op_matcher *m, op_cursor at) {
    return at.node < m->nodes.count && at.call < m->timed.count;
}

static bool agrees(const op_matcher *m, op_cursor at, size_t direction, size_t count) {
    for (size_t i = 0; i < count; i++, at = (op_cursor){at.node + direction, at.call + direction})
        if (!is_inside(m, at) || m->nodes.at[at.node].name != m->timed.at[at.call].name)
            return false;
    return true;
}

static bool resynchronize(const op_matcher *m, op_cursor *at, size_t direction) {
    for (size_t skipped = 1; skipped <= MAX_SKIP; skipped++)
        for (size_t nodes = 0; nodes <= skipped; nodes++) {
            op_cursor next = {at->node + direction * nodes,
                              at->call + direction * (skipped - nodes)};
            if (agrees(m, next, direction, RESYNC_MATCHES)) {
                *at = next;
                return true;
            }
        }
    return false;
}

/* Aligns in both directions from a position, and counts the names that match. `calls` may be NULL.
 */
static size_t align(const op_matcher *m, op_cursor from, uint32_t *calls) {
    size_t count = 0;
    for (int sign = -1; sign <= 1; sign += 2) {
        size_t direction = (size_t)sign;
        for (op_cursor at = from;
             is_inside(m, at) && (agrees(m, at, direction, 1) || resynchronize(m, &at, direction));
             at = (op_cursor){at.node + direction, at.call + direction}, count++)
            if (calls)
                calls[m->nodes.at[at.node].index] = m->timed.at[at.call].index;
    }
    return count;
}

static size_t next_anchor(op_matcher *m) {
    size_t best = SIZE_MAX;
    uint64_t min_count = UINT64_MAX;
    for (size_t i = 0; i < m->nodes.count; i++) {
        uint32_t name = m->nodes.at[i].name;
        uint64_t count = (uint64_t)m->node_counts[name] * m->call_counts[name];
        if (count && count < min_count) {
            min_count = count;
            best = i;
        }
    }
    if (best != SIZE_MAX)
        m->node_counts[m->nodes.at[best].name] = 0;
    return best;
}

/* Among steps that match equally well, the middle one is most likely to be in steady state. */
static void match_names(op_matcher *m, uint32_t *calls) {
    EBB_VEC(op_cursor) best = {0};
    size_t best_count = 0;
    for (size_t round = 0, anchor; round < ANCHORS && (anchor = next_anchor(m)) != SIZE_MAX;
         round++) {
        uint32_t name = m->nodes.at[anchor].name;
        size_t stride = ebb_divide_up(m->call_counts[name], TRIES), seen = 0,
               earlier_best_count = best_count;
        for (op_cursor at = {anchor, 0}; at.call < m->timed.count; at.call++) {
            if (m->timed.at[at.call].name != name || seen++ % stride)
                continue;
            size_t count = align(m, at, NULL);
            best.count = count > best_count ? 0 : best.count;
            best_count = EBB_MAX(best_count, count);
            if (count == best_count && count > earlier_best_count)
                EBB_PUSH(best, at);
        }
    }
    memset(calls, 0xff, m->execution->nodes.count * sizeof *calls);
    if (best.count)
        align(m, best.at[best.count / 2], calls);
    free(best.at);
}

static void find_window(const op_matcher *m, ebb_op_matching *matching) {
    ebb_time_range matched_range = {INT64_MAX, 0};
    for (uint32_t i = 0; i < m->execution->nodes.count; i++)
        if (matching->calls[i] != EBB_NONE) {
            const ebb_kineto_call *call = &m->calls->at[matching->calls[i]];
            matching->begin = matching->end ? matching->begin : i;
            matching->end = i + 1;
            matched_range.begin_ns = EBB_MIN(matched_range.begin_ns, call->begin_ns);
            matched_range.end_ns = EBB_MAX(matched_range.end_ns, call->end_ns);
        }
    matching->window = (ebb_time_range){0, INT64_MAX};
    EBB_EACH (call, *m->calls) {
        if (call->begin_ns < matched_range.begin_ns)
            matching->window.begin_ns = matched_range.begin_ns;
        if (call->begin_ns > matched_range.end_ns)
            matching->window.end_ns = EBB_MIN(matching->window.end_ns, call->begin_ns);
    }
}

/* Either file may cover more steps than the other, but where both do they must agree. */
static ebb_status check_same_run(const op_matcher *m, ebb_op_matching *matching, ebb_error *err) {
    size_t spanned = 0, paired = 0, sizes_compared = 0, size_mismatches = 0;
    for (uint32_t i = 0; i < m->execution->nodes.count; i++) {
        const ebb_execution_node *node = &m->execution->nodes.at[i];
        const ebb_kineto_call *call =
            matching->calls[i] == EBB_NONE ? NULL : &m->calls->at[matching->calls[i]];
        matching->operators += node->has_schema;
        matching->matched += node->has_schema && call;
        spanned += node->has_schema && i >= matching->begin && i < matching->end;
        paired += call != NULL;
        sizes_compared += call && call->elements && node->elements;
        size_mismatches +=
            call && call->elements && node->elements && call->elements != node->elements;
    }
    if (!matching->operators)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "the execution trace has no operators; was its observer started?");
    if (!m->calls->count)
        return ebb_fail(
            err, EBB_BAD_INPUT,
            "the profiler trace has no operators; profile with ProfilerActivity.CPU too");
    if (10 * matching->matched <= 8 * spanned ||
        (10 * matching->matched < 8 * matching->operators && 10 * paired < 8 * m->calls->count))
        return ebb_fail(err, EBB_BAD_INPUT,
                        "only %zu of the execution trace's %zu operators are in the profiler "
                        "trace, in order; take "
                        "both from one run",
                        matching->matched, matching->operators);
    if (10 * size_mismatches > sizes_compared)
        return ebb_fail(
            err, EBB_BAD_INPUT,
            "%zu of their operators have tensors of other sizes; take both from one run",
            size_mismatches);
    return EBB_OK;
}

ebb_status ebb_match_ops(const ebb_execution_trace *execution, const ebb_kineto *kineto,
                         ebb_op_matching *matching, ebb_error *err) {
    size_t names = kineto->names.starts.count;
    op_matcher m = {execution, &kineto->calls[EBB_KINETO_CALL_OP],
                    .node_counts = EBB_NEW(uint32_t, names),
                    .call_counts = EBB_NEW(uint32_t, names)};
    *matching = (ebb_op_matching){.calls = EBB_NEW(uint32_t, execution->nodes.count)};
    memset(matching->calls, 0xff, execution->nodes.count * sizeof *matching->calls);
    list_names(&m, &kineto->names);
    if (!(matching->by_id = match_ids(&m, matching->calls)))
        match_names(&m, matching->calls);
    find_window(&m, matching);
    ebb_status status = check_same_run(&m, matching, err);
    free(m.nodes.at);
    free(m.timed.at);
    free(m.node_counts);
    free(m.call_counts);
    return status;
}
