/* Belady's rule is optimal when blocks may leave in part: wherever the load is too high, send what
 * is needed latest. What is idle as a step begins is taken to be away already, for nothing. */
#include "tool/sim/traffic_bound.h"

#include "base/btree.h"

enum { BISECTIONS = 16 };

typedef struct {
    uint32_t from, to;
    int64_t size_bytes;
} stretch;

typedef struct {
    uint32_t op_count;
    int64_t *loads;             /* less what is away for nothing */
    EBB_VEC(stretch) stretches; /* within the step, by from */
} cache;

static int by_beginning(const void *left, const void *right) {
    return EBB_COMPARE(((const stretch *)left)->from, ((const stretch *)right)->from);
}

static cache make_cache(const int64_t *loads, uint32_t count, const ebb_idle_block *gaps,
                        size_t gap_count) {
    cache c = {count, EBB_NEW(int64_t, count), {0}};
    EBB_RESERVE(c.stretches, gap_count);
    for (const ebb_idle_block *gap = gaps; gap < gaps + gap_count; gap++) {
        int64_t size_bytes = (int64_t)gap->size_bytes;
        if (gap->ops.before == EBB_NONE) {
            c.loads[0] -= size_bytes;
            continue;
        }
        uint32_t from = (gap->ops.after + 1) % count,
                 to = from + gap->ops.before - gap->ops.after - 1;
        EBB_PUSH(c.stretches, {from, EBB_MIN(to, count), size_bytes});
        if (to > count)
            ebb_add_cyclic_range(c.loads, count, count, to, -size_bytes);
    }
    for (int64_t op = 0, away_bytes = 0; op < count; op++) {
        away_bytes += c.loads[op];
        c.loads[op] = loads[op] + away_bytes;
    }
    EBB_SORT(c.stretches, by_beginning);
    return c;
}

static double least_traffic_bytes(const cache *c, int64_t limit_bytes) {
    int64_t *sent_bytes = EBB_NEW(int64_t, c->stretches.count), away_bytes = 0, total_bytes = 0;
    int64_t *back_bytes = EBB_NEW(int64_t, c->op_count + 1);
    ebb_tree idle = {0};
    for (uint32_t op = 0, next = 0; op < c->op_count; op++) {
        away_bytes -= back_bytes[op];
        for (; next < c->stretches.count && c->stretches.at[next].from == op; next++)
            ebb_tree_insert(&idle, (ebb_pair){c->stretches.at[next].to, next});
        for (ebb_pair latest; c->loads[op] - away_bytes > limit_bytes &&
                              ebb_tree_floor(&idle, (ebb_pair){UINT64_MAX, 0}, &latest) &&
                              latest.first > op;) {
            int64_t left_bytes =
                c->stretches.at[latest.second].size_bytes - sent_bytes[latest.second];
            int64_t bytes = EBB_MIN(left_bytes, c->loads[op] - away_bytes - limit_bytes);
            sent_bytes[latest.second] += bytes;
            back_bytes[latest.first] += bytes;
            away_bytes += bytes;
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

double ebb_traffic_bound(const int64_t *loads, uint32_t op_count, const ebb_idle_block *gaps,
                         size_t gap_count, double most_bytes, double known_bytes) {
    cache c = make_cache(loads, op_count, gaps, gap_count);
    int64_t low_bytes = (int64_t)known_bytes, step_bytes = 0;
    if (least_traffic_bytes(&c, low_bytes) > most_bytes)
        for (uint32_t op = 0; op < op_count; op++)
            step_bytes = EBB_MAX(step_bytes, c.loads[op] - low_bytes);
    for (int i = 0; i < BISECTIONS && (step_bytes /= 2); i++)
        if (least_traffic_bytes(&c, low_bytes + step_bytes) > most_bytes)
            low_bytes += step_bytes;
    free(c.loads);
    free(c.stretches.at);
    return (double)low_bytes;
}
