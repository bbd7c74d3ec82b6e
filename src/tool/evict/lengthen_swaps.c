/* Stalls give the link time, so copies in may be queued later than the recorded times suggest. And
 * a wait for copies out may be taken early, so long as their channel does not run dry: the step is
 * no longer, and the blocks are gone by an earlier op. */
#include "tool/evict/lengthen_swaps.h"

#include "tool/sim/replay.h"

#include <assert.h>
#include <math.h>

#define SAME_NS 1e-2 /* times this close differ only by rounding */

typedef struct {
    const ebb_cycle *cycle;
    const ebb_link *link;
    ebb_schedule *schedule;
    uint32_t op_count;
    ebb_replay_times timeline;
} tightener;

static double start_ns(const tightener *t, uint32_t op) {
    return ebb_start_ns(t->timeline.starts_ns, t->op_count, op);
}

/* When the op before has ended. */
static double arrival_ns(const tightener *t, uint32_t op) {
    return start_ns(t, op - 1) + (double)t->cycle->ops.at[(op - 1) % t->op_count].duration_ns;
}

/* On the clock of the swap's own op numbers. */
static ebb_copy_times times_of(const tightener *t, size_t index, ebb_direction way) {
    const ebb_swap *swap = &t->schedule->swaps.at[index];
    uint32_t by = way == EBB_OUT ? swap->out_by : swap->in_by;
    double shift_ns = start_ns(t, by) - start_ns(t, by % t->op_count);
    ebb_copy_times times = t->timeline.copies[2 * index + way];
    return (ebb_copy_times){times.begin_ns + shift_ns, times.end_ns + shift_ns};
}

static void replace_if_free(tightener *t, ebb_swaps swaps, const ebb_replay_times *timeline) {
    ebb_schedule *s = t->schedule,
                 tighter = {swaps, ebb_replay(t->cycle, &swaps, t->link, timeline)};
    bool free_of_cost = llround(tighter.step_ns) <= llround(s->step_ns);
    free(free_of_cost ? s->swaps.at : swaps.at);
    if (free_of_cost)
        *s = tighter;
    else if (timeline)
        ebb_replay(t->cycle, &s->swaps, t->link, timeline);
}

static int by_falling_end(const void *left, const void *right, void *times) {
    const ebb_copy_times *copies = times;
    return EBB_COMPARE(copies[2 * *(const size_t *)right + EBB_IN].end_ns,
                       copies[2 * *(const size_t *)left + EBB_IN].end_ns);
}

/* A new array: when copies in can be queued ahead of each op, the copies out due there being over.
 */
static double *measure_openings(const tightener *t) {
    uint32_t count = t->op_count;
    assert(count > 0);
    double *opens_ns = EBB_NEW(double, count + 1);
    for (uint32_t op = 1; op <= count; op++)
        opens_ns[op] = arrival_ns(t, op);
    opens_ns[0] = opens_ns[count] - (start_ns(t, count) - start_ns(t, 0));
    for (size_t i = 0; i < t->schedule->swaps.count; i++) {
        double *at = &opens_ns[t->schedule->swaps.at[i].out_by % count];
        *at = fmax(*at, t->timeline.copies[2 * i + EBB_OUT].end_ns);
    }
    opens_ns[count] = opens_ns[0] + (start_ns(t, count) - start_ns(t, 0));
    return opens_ns;
}

/* The first lap only finds the backlog that the second begins with. */
static ebb_swaps with_later_returns(const tightener *t) {
    ebb_swaps swaps = ebb_swaps_copy(&t->schedule->swaps);
    size_t *order = EBB_NEW(size_t, swaps.count);
    for (size_t i = 0; i < swaps.count; i++)
        order[i] = i;
    qsort_r(order, swaps.count, sizeof *order, by_falling_end, t->timeline.copies);
    double *opens_ns = measure_openings(t);
    uint32_t *copiers = ebb_next_copy_ops(t->cycle, EBB_IN);
    double due_ns = INFINITY; /* when the following copy must begin */
    for (int lap = 0; lap < 2; lap++) {
        due_ns += start_ns(t, t->op_count) - start_ns(t, 0);
        for (size_t i = 0; i < swaps.count; i++) {
            ebb_swap *swap = &swaps.at[order[i]];
            const ebb_copy_times *times = &t->timeline.copies[2 * order[i] + EBB_IN];
            /* One that is ahead of an upload of the program's stays clear of it. */
            uint32_t end = (uint32_t)EBB_MIN(
                swap->in_by, ebb_next_copy_op(copiers, t->op_count, swap->in_after + 1));
            double shift_ns = start_ns(t, swap->in_by) - start_ns(t, swap->in_by % t->op_count);
            due_ns = fmin(due_ns, start_ns(t, end) - shift_ns) - (times->end_ns - times->begin_ns);
            double begin_ns = due_ns + shift_ns + SAME_NS;
            while (lap && swap->in_after + 1 < end) {
                uint32_t middle = (swap->in_after + end + 1) / 2;
                if (ebb_start_ns(opens_ns, t->op_count, middle + 1) <= begin_ns)
                    swap->in_after = middle;
                else
                    end = middle;
            }
        }
    }
    free(copiers);
    free(opens_ns);
    free(order);
    return swaps;
}

/* A new array: by how much each op could begin later, with every copy beginning when it did. */
static double *measure_slack(const tightener *t) {
    uint32_t count = t->op_count;
    assert(count > 0);
    double *slack_ns = EBB_NEW(double, count);
    for (uint32_t op = 0; op < count; op++)
        slack_ns[op] = INFINITY;
    for (size_t i = 0; i < t->schedule->swaps.count; i++) {
        const ebb_swap *swap = &t->schedule->swaps.at[i];
        double *out = &slack_ns[swap->out_after % count], *in = &slack_ns[swap->in_after % count];
        *out = fmin(*out, times_of(t, i, EBB_OUT).begin_ns - arrival_ns(t, swap->out_after + 1));
        *in = fmin(*in, times_of(t, i, EBB_IN).begin_ns - arrival_ns(t, swap->in_after + 1));
    }
    double later_ns = INFINITY;
    for (int lap = 0; lap < 2; lap++)
        for (uint32_t op = count; op-- > 0;) {
            const double *starts_ns = &t->timeline.starts_ns[op];
            later_ns += starts_ns[1] - starts_ns[0] - (double)t->cycle->ops.at[op].duration_ns;
            slack_ns[op] = later_ns = fmax(fmin(slack_ns[op], later_ns), 0);
        }
    return slack_ns;
}

/* A new array: the latest that a copy out may end, if it is to be awaited ahead of each op. */
static double *measure_deadlines(const tightener *t) {
    uint32_t count = t->op_count;
    assert(count > 0);
    double *slack_ns = measure_slack(t), *ends_ns = EBB_NEW(double, count + 1);
    for (uint32_t op = 0; op < count; op++)
        ends_ns[op] = t->timeline.starts_ns[op] + slack_ns[op];
    for (size_t i = 0; i < t->schedule->swaps.count; i++) {
        uint32_t op = t->schedule->swaps.at[i].in_after + 1;
        double shift_ns = start_ns(t, op) - start_ns(t, op % count);
        ends_ns[op % count] = fmin(ends_ns[op % count], times_of(t, i, EBB_IN).begin_ns - shift_ns);
    }
    ends_ns[count] = ends_ns[0] + (start_ns(t, count) - start_ns(t, 0));
    free(slack_ns);
    return ends_ns;
}

static ebb_swaps with_earlier_departures(const tightener *t) {
    ebb_swaps swaps = ebb_swaps_copy(&t->schedule->swaps);
    double *ends_ns = measure_deadlines(t);
    for (size_t i = 0; i < swaps.count; i++) {
        ebb_swap *swap = &swaps.at[i];
        double end_ns = times_of(t, i, EBB_OUT).end_ns - SAME_NS;
        for (uint32_t low = swap->out_after + 1; low < swap->out_by;) {
            uint32_t middle = (low + swap->out_by) / 2;
            if (ebb_start_ns(ends_ns, t->op_count, middle) >= end_ns)
                swap->out_by = middle;
            else
                low = middle + 1;
        }
    }
    free(ends_ns);
    return swaps;
}

void ebb_lengthen_swaps(const ebb_cycle *cycle, const ebb_link *link, ebb_schedule *schedule) {
    tightener t = {cycle,
                   link,
                   schedule,
                   (uint32_t)cycle->ops.count,
                   {EBB_NEW(double, cycle->ops.count + 1),
                    EBB_NEW(ebb_copy_times, 2 * schedule->swaps.count)}};
    schedule->step_ns = ebb_replay(cycle, &schedule->swaps, link, &t.timeline);
    replace_if_free(&t, with_later_returns(&t), &t.timeline);
    replace_if_free(&t, with_earlier_departures(&t), NULL);
    free(t.timeline.starts_ns);
    free(t.timeline.copies);
}
