/* A block is away at an op only if it was copied out since its last use and can be copied in
 * before its next. Take any stretch of time that ends at the op: blocks that fell idle within it
 * can have left only as far as the channel carries in that time, stalls included. The same goes for
 * a stretch that begins after the op, and blocks needed within it. If the two stretches do not meet
 * round the cycle, a stall can lengthen only one. The rest of the op's load must be resident. */
#include "tool/sim/lower_bounds.h"

#include "tool/sim/traffic_bound.h"

#include <math.h>

enum { ANY_STALL, OUT_ALONE, IN_ALONE, BOTH_WAYS }; /* the lines */

#define MOST_WORK 3e7 /* ops and gaps looked at; trying fewer ops only loosens the bound */

typedef struct {
    const ebb_cycle *cycle;
    uint32_t op_count;
    double *starts_ns; /* of three steps */
    double most_stall_ns, latency_ns, bytes_per_ns[2];
    EBB_VEC(ebb_idle_block) gaps;
    /* By how many ops lie between the one in question and a block's use. Then, in place: the
     * most that can be away if only the blocks within so many depend on the link. */
    double *bytes[2];
} bounder;

static void list_gaps(bounder *b) {
    EBB_EACH (block, b->cycle->blocks) {
        if (block->unswappable || block->life == EBB_LIFE_LEAKED)
            continue;
        ebb_op_interval first = ebb_idle_before_first_use(b->cycle, block);
        if (block->life == EBB_LIFE_PERSISTENT && !block->use_count)
            first.before = EBB_NONE;
        for (uint32_t i = 0; i <= block->use_count; i++) {
            ebb_op_interval gap = i ? ebb_idle_after_use(b->cycle, block, i - 1) : first;
            if (gap.after + 1 < gap.before)
                EBB_PUSH(b->gaps, {gap, block->size_bytes});
        }
    }
}

static double stretch_ns(const bounder *b, uint32_t op, ebb_direction way, uint32_t ops) {
    const double *at_ns = &b->starts_ns[op + b->op_count];
    return way == EBB_OUT ? at_ns[0] - at_ns[-(int64_t)ops] : at_ns[1 + ops] - at_ns[1];
}

/* A block is away whole or not at all. Returns its size if it can be. */
static double add_idle(bounder *b, uint32_t op, const uint32_t *leads, uint64_t size_bytes) {
    double stall_ns = 0;
    for (int way = EBB_OUT; way <= EBB_IN; way++)
        stall_ns += fmax(0, b->latency_ns + (double)size_bytes / b->bytes_per_ns[way] -
                                stretch_ns(b, op, way, leads[way]));
    if (stall_ns > b->most_stall_ns + 1 && leads[EBB_OUT] + leads[EBB_IN] + 2 <= b->op_count)
        return 0;
    for (int way = EBB_OUT; way <= EBB_IN; way++)
        b->bytes[way][leads[way]] += (double)size_bytes;
    return (double)size_bytes;
}

/* Returns the bytes idle at the op. */
static double sort_idle(bounder *b, uint32_t op) {
    uint32_t count = b->op_count;
    double total_bytes = 0;
    for (uint32_t lead = 0; lead <= count; lead++)
        b->bytes[EBB_OUT][lead] = b->bytes[EBB_IN][lead] = 0;
    EBB_EACH (gap, b->gaps) {
        if (gap->ops.before == EBB_NONE) {
            total_bytes += add_idle(b, op, (uint32_t[]){count, count}, gap->size_bytes);
            continue;
        }
        for (uint32_t at = op; at < gap->ops.before; at += count)
            if (at > gap->ops.after)
                total_bytes += add_idle(b, op,
                                        (uint32_t[]){EBB_MIN(at - gap->ops.after - 1, count),
                                                     EBB_MIN(gap->ops.before - at - 1, count)},
                                        gap->size_bytes);
    }
    return total_bytes;
}

static void raise_line(ebb_bounds *bounds, int line, double bytes) {
    bounds->lines[line].bytes = fmax(bounds->lines[line].bytes, bytes);
}

static void bound_at(bounder *b, uint32_t op, double load_bytes, ebb_bounds *bounds) {
    uint32_t count = b->op_count;
    double idle_bytes = sort_idle(b, op), *out = b->bytes[EBB_OUT], *in = b->bytes[EBB_IN];
    raise_line(bounds, ANY_STALL, load_bytes - idle_bytes);
    for (int way = EBB_OUT; way <= EBB_IN; way++) {
        double beyond_bytes = idle_bytes, least_bytes = INFINITY;
        for (uint32_t lead = 0; lead <= count; lead++) {
            beyond_bytes -= b->bytes[way][lead];
            double most_bytes = beyond_bytes + stretch_ns(b, op, way, lead) * b->bytes_per_ns[way];
            b->bytes[way][lead] = least_bytes = EBB_MIN(least_bytes, most_bytes);
        }
        raise_line(bounds, OUT_ALONE + way, load_bytes - least_bytes);
    }
    double out_share = bounds->lines[BOTH_WAYS].bytes_per_ns / b->bytes_per_ns[EBB_OUT];
    double away_bytes = INFINITY;
    for (uint32_t lead = 0; lead + 2 <= count; lead++)
        away_bytes =
            EBB_MIN(away_bytes, out_share * out[lead] + (1 - out_share) * in[count - 2 - lead]);
    raise_line(bounds, BOTH_WAYS, load_bytes - away_bytes);
}

ebb_bounds ebb_bounds_find(const ebb_cycle *cycle, const ebb_link *link, double most_stall_ns) {
    uint32_t count = (uint32_t)cycle->ops.count;
    if (!count || !cycle->page_bytes)
        return (ebb_bounds){{{(double)ebb_cycle_peak_bytes(cycle), 0}}};
    bounder b = {cycle,
                 count,
                 ebb_op_starts_over(cycle, 3),
                 most_stall_ns,
                 (double)link->latency_ns,
                 .bytes = {EBB_NEW(double, count + 1), EBB_NEW(double, count + 1)}};
    ebb_bounds bounds = {0};
    for (int way = EBB_OUT; way <= EBB_IN; way++)
        bounds.lines[OUT_ALONE + way].bytes_per_ns = b.bytes_per_ns[way] =
            (double)EBB_MAX(link->bytes_per_s[way], link->duplex_bytes_per_s[way]) / 1e9;
    bounds.lines[BOTH_WAYS].bytes_per_ns =
        1 / (1 / b.bytes_per_ns[EBB_OUT] + 1 / b.bytes_per_ns[EBB_IN]);
    list_gaps(&b);
    int64_t *loads = ebb_op_loads(cycle);
    uint32_t stride = 1 + (uint32_t)fmin(count * (double)(count + b.gaps.count) / MOST_WORK, count);
    for (uint32_t from = 0; from < count; from += stride) {
        uint32_t op = from;
        for (uint32_t other = from; other < count && other - from < stride; other++)
            op = loads[other] > loads[op] ? other : op;
        bound_at(&b, op, (double)loads[op], &bounds);
    }
    double most_bytes = ((double)cycle->step_ns + most_stall_ns + 1) *
                        fmin(b.bytes_per_ns[EBB_OUT], b.bytes_per_ns[EBB_IN]);
    if (isfinite(most_stall_ns))
        raise_line(&bounds, ANY_STALL,
                   ebb_traffic_bound(loads, count, b.gaps.at, b.gaps.count, most_bytes,
                                     (double)ebb_footprint_bound(&bounds, most_stall_ns + 1)));
    free(loads);
    free(b.starts_ns);
    free(b.gaps.at);
    free(b.bytes[EBB_OUT]);
    free(b.bytes[EBB_IN]);
    return bounds;
}

uint64_t ebb_footprint_bound(const ebb_bounds *bounds, double stall_ns) {
    double bytes = bounds->lines[ANY_STALL].bytes;
    for (int line = OUT_ALONE; line <= BOTH_WAYS; line++)
        bytes =
            fmax(bytes, bounds->lines[line].bytes - stall_ns * bounds->lines[line].bytes_per_ns);
    return (uint64_t)(bytes + 1e-3);
}

double ebb_stall_bound_ns(const ebb_bounds *bounds, uint64_t budget_bytes) {
    double stall_ns = 0;
    for (int line = ANY_STALL; line <= BOTH_WAYS; line++)
        if (bounds->lines[line].bytes > (double)budget_bytes)
            stall_ns = fmax(stall_ns, (bounds->lines[line].bytes - (double)budget_bytes) /
                                          bounds->lines[line].bytes_per_ns);
    return stall_ns;
}
