/* Both of AutoSwap's modes begin from the copies that would stall nothing: out in order of last
 * use, as early as the channel allows; in, in order of next use, as late as it allows. We add
 * that no copy is under way when the program makes one of its own on that channel. */
#include "tool/evict/autoswap/scheduler.h"

#include "tool/sim/replay.h"

#include <math.h>

/* A swap in the making. Ops are shifted so that `after` lies in the second step, which leaves
 * room to count backwards. Its copy out is queued ahead of op `sent`, and it is away over ops
 * [leaves, returns). */
typedef struct {
    uint32_t block, shift;
    uint32_t after, pivot, before;
    uint32_t sent, leaves, returns;
    uint64_t size_bytes;
    bool dropped;
} trip;

typedef struct {
    const ebb_candidate_set *choice;
    uint32_t op_count;
    EBB_VEC(trip) trips;
} scheduler;

static double start_ns(const scheduler *s, uint32_t op) {
    return ebb_start_ns(s->choice->starts_ns, s->op_count, op);
}

/* The first op in [from, to) that starts after the time, or `to`. */
static uint32_t first_after(const scheduler *s, uint32_t from, uint32_t to, double time_ns) {
    while (from < to) {
        uint32_t middle = from + (to - from) / 2;
        if (start_ns(s, middle) > time_ns)
            to = middle;
        else
            from = middle + 1;
    }
    return from;
}

static double copy_ns(const scheduler *s, ebb_direction way, const trip *t) {
    const ebb_link *link = &s->choice->link;
    uint64_t rate = EBB_MIN(link->bytes_per_s[way], link->duplex_bytes_per_s[way]);
    return (double)link->latency_ns + (double)t->size_bytes * 1e9 / (double)rate;
}

static int64_t next_copier(const scheduler *s, ebb_direction way, uint32_t op) {
    return ebb_next_copy_op(s->choice->copiers[way], s->op_count, op);
}

/* Sets when a copy out is queued, as far as its pivot allows. Returns when it ends. */
static double send_out(const scheduler *s, trip *t, double free_ns) {
    for (t->sent = t->after + 1;;) {
        double done_ns = fmax(free_ns, start_ns(s, t->sent)) + copy_ns(s, EBB_OUT, t);
        int64_t copier = next_copier(s, EBB_OUT, t->sent);
        if (copier >= t->pivot || done_ns <= start_ns(s, (uint32_t)copier))
            return done_ns;
        t->sent = (uint32_t)copier + 1;
    }
}

/* The latest that a copy in can begin, if it must end by a time. */
static double send_in(const scheduler *s, const trip *t, double end_ns) {
    double begin_ns = end_ns - copy_ns(s, EBB_IN, t);
    for (uint32_t op = t->before - 1;
         s->choice->copiers[EBB_IN] && op > t->pivot && start_ns(s, op + 1) > begin_ns; op--)
        if (next_copier(s, EBB_IN, op) == op)
            begin_ns = fmin(begin_ns, start_ns(s, op) - copy_ns(s, EBB_IN, t));
    return begin_ns;
}

static void add_trip(scheduler *s, uint32_t block, uint32_t after, uint32_t pivot,
                     uint32_t before) {
    uint32_t shift = after % s->op_count + s->op_count - after; /* modulo 2^32 */
    EBB_PUSH(s->trips, {block, shift, after + shift, pivot + shift, before + shift, 0, 0, 0,
                        s->choice->cycle->blocks.at[block].size_bytes, false});
}

static int by_last_use(const void *left, const void *right) {
    const trip *a = left, *b = right;
    EBB_ORDER_BY(a->after, b->after);
    EBB_ORDER_BY(a->pivot, b->pivot);
    return EBB_COMPARE(a->block, b->block);
}

static int by_next_use(const void *left, const void *right, void *op_count) {
    const trip *a = left, *b = right;
    uint32_t count = *(uint32_t *)op_count;
    EBB_ORDER_BY(a->before % count, b->before % count);
    EBB_ORDER_BY(b->before - b->pivot, a->before - a->pivot);
    return EBB_COMPARE(a->block, b->block);
}

static void sort_by_next_use(scheduler *s) {
    if (s->trips.count)
        qsort_r(s->trips.at, s->trips.count, sizeof(trip), by_next_use, &s->op_count);
}

/* A copy that would end after its pivot is dropped, or else is taken to stall the step until it
 * ends. The first lap only finds the backlog that the second begins with. */
static void time_outs(scheduler *s, bool drop) {
    double free_ns = -INFINITY;
    EBB_SORT(s->trips, by_last_use);
    for (int lap = 0; lap < 2; lap++) {
        EBB_EACH (t, s->trips) {
            double done_ns = send_out(s, t, free_ns);
            if (t->dropped || (t->dropped = drop && done_ns > start_ns(s, t->pivot)))
                continue;
            t->leaves = first_after(s, t->sent, t->pivot, nextafter(done_ns, -INFINITY));
            free_ns = fmin(done_ns, start_ns(s, t->pivot));
        }
        free_ns -= start_ns(s, s->op_count) - start_ns(s, 0);
    }
}

static void time_ins(scheduler *s, bool drop) {
    double due_ns = INFINITY; /* when the following copy must start */
    sort_by_next_use(s);
    for (int lap = 0; lap < 2; lap++) {
        for (size_t i = s->trips.count; i-- > 0;) {
            trip *t = &s->trips.at[i];
            double lap_ns = start_ns(s, t->before) - start_ns(s, t->before % s->op_count);
            double begin_ns = send_in(s, t, fmin(due_ns + lap_ns, start_ns(s, t->before)));
            double earliest_ns = start_ns(s, t->pivot + 1);
            if (t->dropped || (t->dropped = drop && begin_ns < earliest_ns))
                continue;
            t->returns = first_after(s, t->pivot + 2, t->before + 1, begin_ns) - 1;
            due_ns = fmax(begin_ns, earliest_ns) - lap_ns;
        }
        due_ns += start_ns(s, s->op_count) - start_ns(s, 0);
    }
}

/* Gives each copy as much of its time as the limit has room for, the most urgent first. A channel
 * is first in, first out, so a copy in is not queued ahead of one that is needed sooner. */
static void keep_within(scheduler *s, ebb_load_tree *loads, int64_t limit_bytes) {
    uint32_t lead = EBB_NONE, due = 0; /* of the copy before */
    sort_by_next_use(s);
    EBB_EACH (t, s->trips) {
        int64_t size_bytes = (int64_t)t->size_bytes;
        if (lead != EBB_NONE && t->before - t->returns > lead + t->before % s->op_count - due)
            t->returns = t->before - (lead + t->before % s->op_count - due);
        t->returns =
            ebb_load_tree_last_above(loads, t->returns, t->before, limit_bytes - size_bytes);
        ebb_load_tree_add(loads, t->returns, t->before, size_bytes);
        lead = t->before - t->returns;
        due = t->before % s->op_count;
    }
    EBB_SORT(s->trips, by_last_use);
    for (size_t i = s->trips.count; i-- > 0;) {
        trip *t = &s->trips.at[i];
        int64_t size_bytes = (int64_t)t->size_bytes;
        t->leaves =
            ebb_load_tree_first_above(loads, t->after + 1, t->leaves, limit_bytes - size_bytes);
        ebb_load_tree_add(loads, t->after + 1, t->leaves, size_bytes);
        if (t->leaves < t->sent)
            t->sent = t->after + 1;
    }
}

static scheduler begin(const ebb_candidate_set *choice, const ebb_selection *selection) {
    scheduler s = {choice, (uint32_t)choice->cycle->ops.count, {0}};
    EBB_EACH (index, *selection) {
        const ebb_swap_candidate *c = &choice->candidates.at[*index];
        add_trip(&s, c->block, c->ops.after, c->pivot, c->ops.before);
    }
    return s;
}

static ebb_swaps finish(scheduler *s) {
    ebb_swaps swaps = {0};
    EBB_EACH (t, s->trips) {
        uint32_t shift = t->shift;
        if (s->choice->cycle->blocks.at[t->block].life == EBB_LIFE_PERSISTENT)
            shift += (t->sent - 1 - shift) / s->op_count * s->op_count;
        if (!t->dropped)
            EBB_PUSH(swaps, {t->block, t->sent - 1 - shift, t->leaves - shift,
                             t->returns - 1 - shift, t->before - shift});
    }
    ebb_swaps_sort(&swaps);
    free(s->trips.at);
    return swaps;
}

static ebb_schedule simulated(const ebb_candidate_set *choice, ebb_swaps swaps) {
    return (ebb_schedule){swaps, ebb_replay(choice->cycle, &swaps, &choice->link, NULL)};
}

ebb_schedule ebb_schedule_no_stalls(const ebb_candidate_set *choice,
                                    const ebb_selection *selection) {
    scheduler s = begin(choice, selection);
    time_outs(&s, true);
    time_ins(&s, true);
    time_outs(&s, true); /* those dropped no longer hold up the rest */
    return simulated(choice, finish(&s));
}

ebb_schedule ebb_schedule_within_limit(const ebb_candidate_set *choice,
                                       const ebb_selection *selection, uint64_t limit_bytes) {
    scheduler s = begin(choice, selection);
    ebb_load_tree loads = ebb_selection_loads(choice, selection);
    time_outs(&s, false);
    time_ins(&s, false);
    keep_within(&s, &loads, (int64_t)limit_bytes);
    ebb_load_tree_free(&loads);
    return simulated(choice, finish(&s));
}
