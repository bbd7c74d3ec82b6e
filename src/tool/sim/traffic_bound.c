/* Belady's rule is optimal when blocks may be evicted in part: wherever the load is too high, evict
 * what is needed latest. Blocks that are idle at the start of a step are assumed to be out already,
 * at no cost. */
#include "tool/sim/traffic_bound.h"

#include "base/btree.h"

enum { BISECTIONS = 16 };

typedef struct {
    uint32_t from, to;
    int64_t size_bytes;
} idle_range;

typedef struct {
    uint32_t op_count;
    int64_t *loads;             /* excluding blocks that are out at no cost */
    EBB_VEC(idle_range) ranges; /* within the step, by from */
} cache;

static int by_start(const void *left, const void *right) {
    return EBB_COMPARE(((const idle_range *)left)->from, ((const idle_range *)right)->from);
}

static cache make_cache(const int64_t *loads, uint32_t count, const ebb_idle_block *intervals,
                        size_t interval_count) {
    cache c = {count, EBB_NEW(int64_t, count), {0}};
    EBB_RESERVE(c.ranges, interval_count);
    for (const ebb_idle_block *interval = intervals; interval < intervals + interval_count;
         interval++) {
        int64_t size_bytes = (int64_t)interval->size_bytes;
        if (interval->ops.before == EBB_NONE) {
            c.loads[0] -= size_bytes;
            continue;
        }
        uint32_t from = (interval->ops.after + 1) % count,
                 to = from + interval->ops.before - interval->ops.after - 1;
        EBB_PUSH(c.ranges, {from, EBB_MIN(to, count), size_bytes});
        if (to > count)
            ebb_add_cyclic_range(c.loads, count, count, to, -size_bytes);
    }
    for (int64_t op = 0, swapped_bytes = 0; op < count; op++) {
        swapped_bytes += c.loads[op];
        c.loads[op] = loads[op] + swapped_bytes;
    }
    EBB_SORT(c.ranges, by_start);
    return c;
}

static double min_traffic_bytes(const cache *c, int64_t limit_bytes) {
    int64_t *sent_bytes = EBB_NEW(int64_t, c->ranges.count), swapped_bytes = 0, total_bytes = 0;
    int64_t *back_bytes = EBB_NEW(int64_t, c->op_count + 1);
    ebb_tree idle = {0};
    for (uint32_t op = 0, next = 0; op < c->op_count; op++) {
        swapped_bytes -= back_bytes[op];
        for (; next < c->ranges.count && c->ranges.at[next].from == op; next++)
            ebb_tree_insert(&idle, (ebb_pair){c->ranges.at[next].to, next});
        for (ebb_pair latest; c->loads[op] - swapped_bytes > limit_bytes &&
                              ebb_tree_floor(&idle, (ebb_pair){UINT64_MAX, 0}, &latest) &&
                              latest.first > op;) {
            int64_t left_bytes = c->ranges.at[latest.second].size_bytes - sent_bytes[latest.second];
            int64_t bytes = EBB_MIN(left_bytes, c->loads[op] - swapped_bytes - limit_bytes);
            sent_bytes[latest.second] += bytes;
            back_bytes[latest.first] += bytes;
            swapped_bytes += bytes;
            total_bytes += bytes;
            if (bytes == left_bytes)
                ebb_tree_remove(&idle, latest);
        }
    }
    ebb_tree_free(&idle);
    free(sent_bytes);
    free(back_bytes);
    return (double)total_bytes;
}

double ebb_traffic_bound(const int64_t *loads, uint32_t op_count, const ebb_idle_block *intervals,
                         size_t interval_count, double max_bytes, double known_bytes) {
    cache c = make_cache(loads, op_count, intervals, interval_count);
    int64_t low_bytes = (int64_t)known_bytes, step_bytes = 0;
    if (min_traffic_bytes(&c, low_bytes) > max_bytes)
        for (uint32_t op = 0; op < op_count; op++)
            step_bytes = EBB_MAX(step_bytes, c.loads[op] - low_bytes);
    for (int i = 0; i < BISECTIONS && (step_bytes /= 2); i++)
        if (min_traffic_bytes(&c, low_bytes + step_bytes) > max_bytes)
            low_bytes += step_bytes;
    free(c.loads);
    free(c.ranges.at);
    return (double)low_bytes;
}
