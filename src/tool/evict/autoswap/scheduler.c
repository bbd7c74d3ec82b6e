/* Both modes start from the schedule that would not stall: copies out in order of last use, as
 * early as the channel allows, and copies in in order of next use, as late as it allows. Unlike
 * AutoSwap, this also keeps copies clear of the program's own on the same channel. */
#include "tool/evict/autoswap/scheduler.h"

#include "tool/sim/replay.h"

#include <math.h>

/* A swap being scheduled. Ops are shifted so that `after` is in the second step, which leaves room
 * to count backwards. The copy out is queued before op out_queued, and the block is not resident
 * over ops [out_done, in_queued). */
typedef struct {
    uint32_t block, shift;
    uint32_t after, peak_op, before;
    uint32_t out_queued, out_done, in_queued;
    uint64_t size_bytes;
    bool dropped;
} pending_swap;

typedef struct {
    const ebb_candidate_set *set;
    uint32_t op_count;
    EBB_VEC(pending_swap) swaps;
} scheduler;

static double start_ns(const scheduler *s, uint32_t op) {
    return ebb_start_ns(s->set->starts_ns, s->op_count, op);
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

static double copy_ns(const scheduler *s, ebb_direction direction, const pending_swap *swap) {
    const ebb_link *link = &s->set->link;
    uint64_t rate = EBB_MIN(link->bytes_per_s[direction], link->duplex_bytes_per_s[direction]);
    return (double)link->latency_ns + (double)swap->size_bytes * 1e9 / (double)rate;
}

static int64_t next_copy_op(const scheduler *s, ebb_direction direction, uint32_t op) {
    return ebb_next_copy_op(s->set->copy_ops[direction], s->op_count, op);
}

/* Sets when a copy out is queued, which is no later than its peak op. Returns when it ends. */
static double queue_copy_out(const scheduler *s, pending_swap *swap, double free_ns) {
    for (swap->out_queued = swap->after + 1;;) {
        double done_ns = fmax(free_ns, start_ns(s, swap->out_queued)) + copy_ns(s, EBB_OUT, swap);
        int64_t copy_op = next_copy_op(s, EBB_OUT, swap->out_queued);
        if (copy_op >= swap->peak_op || done_ns <= start_ns(s, (uint32_t)copy_op))
            return done_ns;
        swap->out_queued = (uint32_t)copy_op + 1;
    }
}

/* The latest that a copy in can begin, if it must end by a time. */
static double latest_copy_in_ns(const scheduler *s, const pending_swap *swap, double end_ns) {
    double begin_ns = end_ns - copy_ns(s, EBB_IN, swap);
    for (uint32_t op = swap->before - 1;
         s->set->copy_ops[EBB_IN] && op > swap->peak_op && start_ns(s, op + 1) > begin_ns; op--)
        if (next_copy_op(s, EBB_IN, op) == op)
            begin_ns = fmin(begin_ns, start_ns(s, op) - copy_ns(s, EBB_IN, swap));
    return begin_ns;
}

static void add_swap(scheduler *s, uint32_t block, uint32_t after, uint32_t peak_op,
                     uint32_t before) {
    uint32_t shift = after % s->op_count + s->op_count - after; /* modulo 2^32 */
    EBB_PUSH(s->swaps, {block, shift, after + shift, peak_op + shift, before + shift, 0, 0, 0,
                        s->set->cycle->blocks.at[block].size_bytes, false});
}

static int by_last_use(const void *left, const void *right) {
    const pending_swap *a = left, *b = right;
    EBB_ORDER_BY(a->after, b->after);
    EBB_ORDER_BY(a->peak_op, b->peak_op);
    return EBB_COMPARE(a->block, b->block);
}

static int by_next_use(const void *left, const void *right, void *op_count) {
    const pending_swap *a = left, *b = right;
    uint32_t count = *(uint32_t *)op_count;
    EBB_ORDER_BY(a->before % count, b->before % count);
    EBB_ORDER_BY(b->before - b->peak_op, a->before - a->peak_op);
    return EBB_COMPARE(a->block, b->block);
}

static void sort_by_next_use(scheduler *s) {
    if (s->swaps.count)
        qsort_r(s->swaps.at, s->swaps.count, sizeof(pending_swap), by_next_use, &s->op_count);
}

/* A copy that would end after its peak op is dropped if `drop`, and otherwise stalls the step. The
 * first iteration computes the backlog carried over from the previous step. */
static void schedule_copies_out(scheduler *s, bool drop) {
    double free_ns = -INFINITY;
    EBB_SORT(s->swaps, by_last_use);
    for (int iteration = 0; iteration < 2; iteration++) {
        EBB_EACH (swap, s->swaps) {
            double done_ns = queue_copy_out(s, swap, free_ns);
            if (swap->dropped || (swap->dropped = drop && done_ns > start_ns(s, swap->peak_op)))
                continue;
            swap->out_done =
                first_after(s, swap->out_queued, swap->peak_op, nextafter(done_ns, -INFINITY));
            free_ns = fmin(done_ns, start_ns(s, swap->peak_op));
        }
        free_ns -= start_ns(s, s->op_count) - start_ns(s, 0);
    }
}

static void schedule_copies_in(scheduler *s, bool drop) {
    double due_ns = INFINITY; /* when the following copy must start */
    sort_by_next_use(s);
    for (int iteration = 0; iteration < 2; iteration++) {
        for (size_t i = s->swaps.count; i-- > 0;) {
            pending_swap *swap = &s->swaps.at[i];
            double step_offset_ns =
                start_ns(s, swap->before) - start_ns(s, swap->before % s->op_count);
            double begin_ns = latest_copy_in_ns(
                s, swap, fmin(due_ns + step_offset_ns, start_ns(s, swap->before)));
            double earliest_ns = start_ns(s, swap->peak_op + 1);
            if (swap->dropped || (swap->dropped = drop && begin_ns < earliest_ns))
                continue;
            swap->in_queued = first_after(s, swap->peak_op + 2, swap->before + 1, begin_ns) - 1;
            due_ns = fmax(begin_ns, earliest_ns) - step_offset_ns;
        }
        due_ns += start_ns(s, s->op_count) - start_ns(s, 0);
    }
}

/* Lets each copy overlap compute as far as the limit allows, the most urgent first. A channel is
 * first in, first out, so a copy in is not queued ahead of one that is needed sooner. */
static void enforce_limit(scheduler *s, ebb_load_tree *loads, int64_t limit_bytes) {
    uint32_t lead = EBB_NONE, due = 0; /* of the previous copy */
    sort_by_next_use(s);
    EBB_EACH (swap, s->swaps) {
        int64_t size_bytes = (int64_t)swap->size_bytes;
        if (lead != EBB_NONE &&
            swap->before - swap->in_queued > lead + swap->before % s->op_count - due)
            swap->in_queued = swap->before - (lead + swap->before % s->op_count - due);
        swap->in_queued = ebb_load_tree_last_above(loads, swap->in_queued, swap->before,
                                                   limit_bytes - size_bytes);
        ebb_load_tree_add(loads, swap->in_queued, swap->before, size_bytes);
        lead = swap->before - swap->in_queued;
        due = swap->before % s->op_count;
    }
    EBB_SORT(s->swaps, by_last_use);
    for (size_t i = s->swaps.count; i-- > 0;) {
        pending_swap *swap = &s->swaps.at[i];
        int64_t size_bytes = (int64_t)swap->size_bytes;
        swap->out_done = ebb_load_tree_first_above(loads, swap->after + 1, swap->out_done,
                                                   limit_bytes - size_bytes);
        ebb_load_tree_add(loads, swap->after + 1, swap->out_done, size_bytes);
        if (swap->out_done < swap->out_queued)
            swap->out_queued = swap->after + 1;
    }
}

static scheduler begin(const ebb_candidate_set *set, const ebb_selection *selection) {
    scheduler s = {set, (uint32_t)set->cycle->ops.count, {0}};
    EBB_EACH (index, *selection) {
        const ebb_swap_candidate *c = &set->candidates.at[*index];
        add_swap(&s, c->block, c->ops.after, c->peak_op, c->ops.before);
    }
    return s;
}

static ebb_swaps finish(scheduler *s) {
    ebb_swaps swaps = {0};
    EBB_EACH (swap, s->swaps) {
        uint32_t shift = swap->shift;
        if (s->set->cycle->blocks.at[swap->block].life == EBB_LIFE_PERSISTENT)
            shift += (swap->out_queued - 1 - shift) / s->op_count * s->op_count;
        if (!swap->dropped)
            EBB_PUSH(swaps, {swap->block, swap->out_queued - 1 - shift, swap->out_done - shift,
                             swap->in_queued - 1 - shift, swap->before - shift});
    }
    ebb_swaps_sort(&swaps);
    free(s->swaps.at);
    return swaps;
}

static ebb_schedule simulated(const ebb_candidate_set *set, ebb_swaps swaps) {
    return (ebb_schedule){swaps, ebb_replay(set->cycle, &swaps, &set->link, NULL)};
}

ebb_schedule ebb_schedule_no_stalls(const ebb_candidate_set *set, const ebb_selection *selection) {
    scheduler s = begin(set, selection);
    schedule_copies_out(&s, true);
    schedule_copies_in(&s, true);
    schedule_copies_out(&s, true); /* dropped swaps no longer delay the rest */
    return simulated(set, finish(&s));
}

ebb_schedule ebb_schedule_within_limit(const ebb_candidate_set *set, const ebb_selection *selection,
                                       uint64_t limit_bytes) {
    scheduler s = begin(set, selection);
    ebb_load_tree loads = ebb_selection_loads(set, selection);
    schedule_copies_out(&s, false);
    schedule_copies_in(&s, false);
    enforce_limit(&s, &loads, (int64_t)limit_bytes);
    ebb_load_tree_free(&loads);
    return simulated(set, finish(&s));
}
