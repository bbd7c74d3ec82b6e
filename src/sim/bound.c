/* A block is away at an op only if it was copied out since its last use and can be copied in
 * before its next. Each channel carries only so much in that time, stalls included, and the rest
 * of the op's load must be resident. Any op gives a bound; we try the highest of each stretch. */
#include "sim/bound.h"

enum { SAMPLED_OPS = 150 };

typedef struct {
    ebb_gap ops;
    double size_bytes;
    uint32_t lead; /* how many ops before the sample it became idle, or after it it is needed */
} idle_block;

typedef EBB_VEC(idle_block) idle_blocks;

static idle_blocks list_gaps(const ebb_cycle *cycle) {
    idle_blocks gaps = {0};
    uint32_t count = (uint32_t)cycle->ops.count;
    EBB_EACH (block, cycle->blocks) {
        double size_bytes = (double)block->size_bytes;
        for (uint32_t i = 0; i < block->use_count; i++)
            EBB_PUSH(gaps, {ebb_gap_after_use(cycle, block, i), size_bytes, 0});
        if (block->life == EBB_LIFE_PERSISTENT) {
            if (!block->use_count)
                EBB_PUSH(gaps, {{0, EBB_NONE}, size_bytes, 0});
            continue;
        }
        uint32_t born = ebb_ops_before(cycle, block->birth);
        uint32_t needed = block->use_count ? cycle->uses.at[block->first_use]
                                           : ebb_ops_before(cycle, block->death);
        if (born + 1 < needed && count)
            EBB_PUSH(gaps, {{born, needed}, size_bytes, 0});
    }
    return gaps;
}

static int by_lead(const void *left, const void *right) {
    return EBB_COMPARE(((const idle_block *)left)->lead, ((const idle_block *)right)->lead);
}

static double carried_bytes(const ebb_cycle *cycle, const double *starts_ns, idle_blocks *idle,
                            uint32_t op, ebb_way way, double bytes_per_ns, double stall_ns) {
    uint32_t count = (uint32_t)cycle->ops.count;
    double total_bytes = 0;
    op += count;
    EBB_SORT(*idle, by_lead);
    EBB_EACH (block, *idle) {
        uint32_t lead = EBB_MIN(block->lead, count);
        uint32_t from = way == EBB_OUT ? op - lead : op + 1;
        double window_ns =
            ebb_start_ns(starts_ns, count, from + lead) - ebb_start_ns(starts_ns, count, from);
        total_bytes =
            EBB_MIN(total_bytes + block->size_bytes, (window_ns + stall_ns) * bytes_per_ns);
    }
    return total_bytes;
}

static double away_bytes(const ebb_cycle *cycle, const double *starts_ns, const idle_blocks *gaps,
                         uint32_t op, const ebb_link *link, double stall_ns) {
    uint32_t count = (uint32_t)cycle->ops.count;
    idle_blocks idle[2] = {0};
    EBB_EACH (gap, *gaps) {
        if (gap->ops.before == EBB_NONE) { /* never used */
            EBB_PUSH(idle[EBB_OUT], {gap->ops, gap->size_bytes, count});
            EBB_PUSH(idle[EBB_IN], {gap->ops, gap->size_bytes, count});
            continue;
        }
        for (uint32_t at = op; at < gap->ops.before; at += count)
            if (at > gap->ops.after) {
                EBB_PUSH(idle[EBB_OUT], {gap->ops, gap->size_bytes, at - gap->ops.after - 1});
                EBB_PUSH(idle[EBB_IN], {gap->ops, gap->size_bytes, gap->ops.before - at - 1});
            }
    }
    double bytes[2];
    for (int way = EBB_OUT; way <= EBB_IN; way++) {
        uint64_t rate = EBB_MAX(link->bytes_per_s[way], link->duplex_bytes_per_s[way]);
        bytes[way] =
            carried_bytes(cycle, starts_ns, &idle[way], op, way, (double)rate / 1e9, stall_ns);
        free(idle[way].at);
    }
    return EBB_MIN(bytes[EBB_OUT], bytes[EBB_IN]);
}

uint64_t ebb_footprint_bound(const ebb_cycle *cycle, const ebb_link *link, double stall_ns) {
    uint32_t count = (uint32_t)cycle->ops.count;
    if (!count || !cycle->page_bytes)
        return ebb_cycle_peak_bytes(cycle);
    int64_t *loads = ebb_op_loads(cycle);
    double *starts_ns = ebb_op_starts(cycle), bound_bytes = 0;
    idle_blocks gaps = list_gaps(cycle);
    uint32_t stride = EBB_MAX(count / SAMPLED_OPS, 1);
    if (gaps.count > 100000) /* keeps a huge trace quick; fewer samples only loosen the bound */
        stride *= (uint32_t)(gaps.count / 10000);
    for (uint32_t from = 0; from < count; from += stride) {
        uint32_t op = from;
        for (uint32_t other = from; other < count && other - from < stride; other++)
            op = loads[other] > loads[op] ? other : op;
        if ((double)loads[op] > bound_bytes) {
            double held_bytes =
                (double)loads[op] - away_bytes(cycle, starts_ns, &gaps, op, link, stall_ns);
            bound_bytes = EBB_MAX(bound_bytes, held_bytes);
        }
    }
    free(loads);
    free(starts_ns);
    free(gaps.at);
    return (uint64_t)bound_bytes;
}
