/* A block can be swapped out during an op only if it was copied out since its last use and can be
 * copied in before its next. Take any time window that ends at the op: of the blocks that became
 * idle within it, no more can be out than the channel carries in that time, stalls included. The
 * same holds for a window that starts after the op and the blocks needed within it. If the two
 * windows do not meet around the cycle, a stall can lengthen only one. The rest of the op's load
 * must be resident. */
#include "tool/sim/lower_bounds.h"

#include "tool/sim/traffic_bound.h"

#include <math.h>

enum { ANY_STALL, OUT_ONLY, IN_ONLY, OUT_AND_IN }; /* the lines */

#define MAX_WORK 3e7 /* ops times intervals; trying fewer ops only loosens the bound */

typedef struct {
    const ebb_cycle *cycle;
    uint32_t op_count;
    double *starts_ns; /* of three steps */
    double max_stall_ns, latency_ns, bytes_per_ns[2];
    EBB_VEC(ebb_idle_block) intervals;
    /* Idle bytes, indexed by the number of ops between the current op and the block's use. Then
     * overwritten with the most bytes that can be out if the link limits only the blocks within
     * that many ops. */
    double *bytes[2];
} bound_state;

static void list_idle_intervals(bound_state *b) {
    EBB_EACH (block, b->cycle->blocks) {
        if (block->unswappable || block->life == EBB_LIFE_LEAKED)
            continue;
        ebb_op_interval first = ebb_idle_before_first_use(b->cycle, block);
        if (block->life == EBB_LIFE_PERSISTENT && !block->use_count)
            first.before = EBB_NONE;
        for (uint32_t i = 0; i <= block->use_count; i++) {
            ebb_op_interval interval = i ? ebb_idle_after_use(b->cycle, block, i - 1) : first;
            if (interval.after + 1 < interval.before)
                EBB_PUSH(b->intervals, {interval, block->size_bytes});
        }
    }
}

static double window_ns(const bound_state *b, uint32_t op, ebb_direction direction, uint32_t ops) {
    const double *at_ns = &b->starts_ns[op + b->op_count];
    return direction == EBB_OUT ? at_ns[0] - at_ns[-(int64_t)ops] : at_ns[1 + ops] - at_ns[1];
}

/* A block is swapped out whole or not at all. Returns its size if it can be, or else 0. */
static double add_idle(bound_state *b, uint32_t op, const uint32_t *leads, uint64_t size_bytes) {
    double stall_ns = 0;
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++)
        stall_ns += fmax(0, b->latency_ns + (double)size_bytes / b->bytes_per_ns[direction] -
                                window_ns(b, op, direction, leads[direction]));
    if (stall_ns > b->max_stall_ns + 1 && leads[EBB_OUT] + leads[EBB_IN] + 2 <= b->op_count)
        return 0;
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++)
        b->bytes[direction][leads[direction]] += (double)size_bytes;
    return (double)size_bytes;
}

/* Returns the bytes idle at the op. */
static double bucket_idle_bytes(bound_state *b, uint32_t op) {
    uint32_t count = b->op_count;
    double total_bytes = 0;
    for (uint32_t lead = 0; lead <= count; lead++)
        b->bytes[EBB_OUT][lead] = b->bytes[EBB_IN][lead] = 0;
    EBB_EACH (interval, b->intervals) {
        if (interval->ops.before == EBB_NONE) {
            total_bytes += add_idle(b, op, (uint32_t[]){count, count}, interval->size_bytes);
            continue;
        }
        for (uint32_t at = op; at < interval->ops.before; at += count)
            if (at > interval->ops.after)
                total_bytes += add_idle(b, op,
                                        (uint32_t[]){EBB_MIN(at - interval->ops.after - 1, count),
                                                     EBB_MIN(interval->ops.before - at - 1, count)},
                                        interval->size_bytes);
    }
    return total_bytes;
}

static void raise_line(ebb_bounds *bounds, int line, double bytes) {
    bounds->lines[line].bytes = fmax(bounds->lines[line].bytes, bytes);
}

static void bound_at(bound_state *b, uint32_t op, double load_bytes, ebb_bounds *bounds) {
    uint32_t count = b->op_count;
    double idle_bytes = bucket_idle_bytes(b, op), *out = b->bytes[EBB_OUT], *in = b->bytes[EBB_IN];
    raise_line(bounds, ANY_STALL, load_bytes - idle_bytes);
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++) {
        double beyond_bytes = idle_bytes, min_bytes = INFINITY;
        for (uint32_t lead = 0; lead <= count; lead++) {
            beyond_bytes -= b->bytes[direction][lead];
            double max_bytes =
                beyond_bytes + window_ns(b, op, direction, lead) * b->bytes_per_ns[direction];
            b->bytes[direction][lead] = min_bytes = EBB_MIN(min_bytes, max_bytes);
        }
        raise_line(bounds, OUT_ONLY + direction, load_bytes - min_bytes);
    }
    double out_share = bounds->lines[OUT_AND_IN].bytes_per_ns / b->bytes_per_ns[EBB_OUT];
    double swapped_bytes = INFINITY;
    for (uint32_t lead = 0; lead + 2 <= count; lead++)
        swapped_bytes =
            EBB_MIN(swapped_bytes, out_share * out[lead] + (1 - out_share) * in[count - 2 - lead]);
    raise_line(bounds, OUT_AND_IN, load_bytes - swapped_bytes);
}

ebb_bounds ebb_bounds_find(const ebb_cycle *cycle, const ebb_link *link, double max_stall_ns) {
    uint32_t count = (uint32_t)cycle->ops.count;
    if (!count || !cycle->page_bytes)
        return (ebb_bounds){{{(double)ebb_cycle_peak_bytes(cycle), 0}}};
    bound_state b = {cycle,
                     count,
                     ebb_op_starts_over(cycle, 3),
                     max_stall_ns,
                     (double)link->latency_ns,
                     .bytes = {EBB_NEW(double, count + 1), EBB_NEW(double, count + 1)}};
    ebb_bounds bounds = {0};
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++)
        bounds.lines[OUT_ONLY + direction].bytes_per_ns = b.bytes_per_ns[direction] =
            (double)EBB_MAX(link->bytes_per_s[direction], link->duplex_bytes_per_s[direction]) /
            1e9;
    bounds.lines[OUT_AND_IN].bytes_per_ns =
        1 / (1 / b.bytes_per_ns[EBB_OUT] + 1 / b.bytes_per_ns[EBB_IN]);
    list_idle_intervals(&b);
    int64_t *loads = ebb_op_loads(cycle);
    uint32_t stride =
        1 + (uint32_t)fmin(count * (double)(count + b.intervals.count) / MAX_WORK, count);
    for (uint32_t from = 0; from < count; from += stride) {
        uint32_t op = from;
        for (uint32_t other = from; other < count && other - from < stride; other++)
            op = loads[other] > loads[op] ? other : op;
        bound_at(&b, op, (double)loads[op], &bounds);
    }
    double max_bytes = ((double)cycle->step_ns + max_stall_ns + 1) *
                       fmin(b.bytes_per_ns[EBB_OUT], b.bytes_per_ns[EBB_IN]);
    if (isfinite(max_stall_ns))
        raise_line(&bounds, ANY_STALL,
                   ebb_traffic_bound(loads, count, b.intervals.at, b.intervals.count, max_bytes,
                                     (double)ebb_footprint_bound(&bounds, max_stall_ns + 1)));
    free(loads);
    free(b.starts_ns);
    free(b.intervals.at);
    free(b.bytes[EBB_OUT]);
    free(b.bytes[EBB_IN]);
    return bounds;
}

uint64_t ebb_footprint_bound(const ebb_bounds *bounds, double stall_ns) {
    double bytes = bounds->lines[ANY_STALL].bytes;
    for (int line = OUT_ONLY; line <= OUT_AND_IN; line++)
        bytes =
            fmax(bytes, bounds->lines[line].bytes - stall_ns * bounds->lines[line].bytes_per_ns);
    return (uint64_t)(bytes + 1e-3);
}

double ebb_stall_bound_ns(const ebb_bounds *bounds, uint64_t budget_bytes) {
    double stall_ns = 0;
    for (int line = ANY_STALL; line <= OUT_AND_IN; line++)
        if (bounds->lines[line].bytes > (double)budget_bytes)
            stall_ns = fmax(stall_ns, (bounds->lines[line].bytes - (double)budget_bytes) /
                                          bounds->lines[line].bytes_per_ns);
    return stall_ns;
}
