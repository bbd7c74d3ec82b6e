#include "tool/steps/op_times.h"

#include "tool/trace/time_correction.h"

enum { MAX_TIMED_STEPS = 31 };
enum { LENGTH_TOLERANCE = 50 }; /* steps differ in size if their bytes differ by 1/50 */

typedef EBB_VEC(ebb_event_range) event_ranges;

static int64_t length_ns(const ebb_trace *trace, ebb_event_range range) {
    ebb_event_range ends = ebb_step_boundaries(trace, range);
    return EBB_MAX(ebb_corrected_ns(trace, ends.end) - ebb_corrected_ns(trace, ends.begin), 0);
}

static int64_t op_ns(const ebb_trace *trace, ebb_steps_kind kind, const ebb_step_index *step_index,
                     ebb_event_range range, size_t op) {
    const uint32_t *begins = step_index->op_events.at;
    size_t begin = range.begin + begins[op], end = begin;
    int64_t next_ns;
    if (op + 1 < step_index->ops.count) {
        next_ns = ebb_corrected_ns(trace, range.begin + begins[op + 1]);
    } else if (kind == EBB_STEPS_MARKED || kind == EBB_STEPS_REPEATED) {
        next_ns = ebb_corrected_ns(trace, range.begin + begins[0]) + length_ns(trace, range);
    } else {
        while (trace->events.at[end].kind != EBB_EVENT_OP_END && end + 1 < range.end)
            end++;
        next_ns = ebb_corrected_ns(trace, end);
    }
    return EBB_MAX(next_ns - ebb_corrected_ns(trace, begin), 0);
}

static uint64_t allocated_bytes(const ebb_trace *trace, ebb_event_range range) {
    uint64_t bytes = 0;
    for (size_t i = range.begin; i < range.end; i++)
        if (trace->events.at[i].kind == EBB_EVENT_ALLOC)
            bytes += trace->blocks.at[trace->events.at[i].subject].size_bytes;
    return bytes;
}

static bool is_smaller(uint64_t bytes, uint64_t other_bytes) {
    return bytes < other_bytes - other_bytes / LENGTH_TOLERANCE;
}

/* Returns whether some step allocates less than another, and lists the similar steps that do. */
static bool find_short_steps(const ebb_trace *trace, const ebb_steps *steps, size_t steady,
                             event_ranges *similar) {
    uint64_t min_bytes = UINT64_MAX, max_bytes = 0;
    for (size_t i = 0; i < steady; i++) {
        uint64_t bytes = allocated_bytes(trace, steps->steady.at[i]);
        min_bytes = EBB_MIN(min_bytes, bytes);
        max_bytes = EBB_MAX(max_bytes, bytes);
    }
    EBB_EACH (range, steps->similar)
        if ((!trace->gpu.timed_events || range->end <= trace->gpu.timed_events) &&
            is_smaller(allocated_bytes(trace, *range), max_bytes))
            EBB_PUSH(*similar, *range);
    return similar->count || is_smaller(min_bytes, max_bytes);
}

static int64_t total_ns(const ebb_cycle *cycle) {
    int64_t sum_ns = 0;
    EBB_EACH (op, cycle->ops)
        sum_ns += op->duration_ns;
    return sum_ns;
}

static void shorten_ops(const ebb_trace *trace, const ebb_step_index *step_index,
                        ebb_event_range range, ebb_cycle *cycle) {
    for (size_t i = 0; i < cycle->ops.count; i++)
        cycle->ops.at[i].duration_ns =
            EBB_MIN(cycle->ops.at[i].duration_ns, op_ns(trace, cycle->kind, step_index, range, i));
}

static bool has_same_ops(const ebb_step_index *a, const ebb_step_index *b) {
    bool same = a->ops.count == b->ops.count;
    for (size_t i = 0; same && i < a->ops.count; i++)
        same = a->ops.at[i].name == b->ops.at[i].name;
    return same;
}

static void shorten_in_proportion(ebb_cycle *cycle, int64_t most_ns) {
    int64_t step_ns = total_ns(cycle);
    if (most_ns < step_ns)
        EBB_EACH (op, cycle->ops)
            op->duration_ns =
                (int64_t)((double)op->duration_ns * (double)most_ns / (double)step_ns);
}

/* A step with different ops from the reference can only be compared as a whole. */
static void shorten_to_similar_step(const ebb_trace *trace, const ebb_step_index *reference,
                                    ebb_event_range range, ebb_cycle *cycle) {
    ebb_step_index step_index;
    ebb_step_index_make(trace, range, &step_index);
    if (has_same_ops(&step_index, reference))
        shorten_ops(trace, &step_index, range, cycle);
    else
        shorten_in_proportion(cycle, length_ns(trace, range));
    ebb_step_index_free(&step_index);
}

/* An op gets the most bytes that it copied in any steady step. A concurrent op's copies count for
 * the numbered op that it overlapped. */
static void add_copies(const ebb_trace *trace, const ebb_steps *steps,
                       const ebb_step_index *step_index, ebb_cycle *cycle) {
    const ebb_gpu_transfer *next = trace->gpu.transfers.at;
    size_t left = trace->gpu.transfers.count;
    EBB_EACH (range, steps->steady)
        for (size_t op = 0; left && next->event < range->end; next++, left--) {
            if (next->event < range->begin)
                continue;
            while (op + 1 < cycle->ops.count &&
                   range->begin + step_index->op_events.at[op + 1] <= next->event)
                op++;
            uint64_t *bytes = cycle->ops.at[op].copied_bytes;
            for (int direction = EBB_OUT; direction <= EBB_IN; direction++)
                bytes[direction] = EBB_MAX(bytes[direction], next->bytes[direction]);
        }
}

void ebb_time_ops(const ebb_trace *trace, const ebb_steps *steps, const ebb_step_index *step_index,
                  ebb_cycle *cycle) {
    if (!cycle->ops.count) {
        cycle->step_ns = ebb_steady_ns(trace, steps);
        return;
    }
    size_t steady = ebb_count_timed_steps(trace, steps->steady.at, steps->steady.count);
    size_t timed = EBB_MIN(steady, MAX_TIMED_STEPS);
    for (size_t i = 0; i < cycle->ops.count; i++) {
        int64_t times_ns[MAX_TIMED_STEPS];
        for (size_t k = 0; k < timed; k++)
            times_ns[k] =
                op_ns(trace, cycle->kind, step_index, steps->steady.at[k * steady / timed], i);
        cycle->ops.at[i].duration_ns = ebb_median(times_ns, timed);
    }
    event_ranges similar = {0};
    cycle->lengths_vary = find_short_steps(trace, steps, steady, &similar);
    for (size_t i = 0; cycle->lengths_vary && i < steady; i++)
        shorten_ops(trace, step_index, steps->steady.at[i], cycle);
    EBB_EACH (range, similar)
        shorten_to_similar_step(trace, step_index, *range, cycle);
    free(similar.at);
    if (steps->routed) /* the planned step may be the only one of its kind, and a slow one */
        shorten_in_proportion(cycle, steps->step_ns);
    cycle->step_ns = total_ns(cycle);
    add_copies(trace, steps, step_index, cycle);
}
