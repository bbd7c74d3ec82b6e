/* Two changes are tried, and each is kept if the step is no slower. Stalls give the link extra
 * time, so copies in can be queued later than the recorded times suggest. And the wait for a copy
 * out can move to an earlier op, as long as the channel never goes idle because of it. */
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
    ebb_replay_times replay;
} lengthener;

static double start_ns(const lengthener *pass, uint32_t op) {
    return ebb_start_ns(pass->replay.starts_ns, pass->op_count, op);
}

static double ready_ns(const lengthener *pass, uint32_t op) {
    return ebb_ready_ns(pass->cycle, &pass->replay, op);
}

static ebb_copy_times times_of(const lengthener *pass, size_t index, ebb_direction direction) {
    return ebb_times_of_copy(pass->cycle, &pass->replay, &pass->schedule->swaps, index, direction);
}

static void replace_if_no_slower(lengthener *pass, ebb_swaps swaps,
                                 const ebb_replay_times *replay) {
    ebb_schedule *s = pass->schedule,
                 changed = {swaps, ebb_replay(pass->cycle, &swaps, pass->link, replay)};
    bool no_slower = llround(changed.step_ns) <= llround(s->step_ns);
    free(no_slower ? s->swaps.at : swaps.at);
    if (no_slower)
        *s = changed;
    else if (replay)
        ebb_replay(pass->cycle, &s->swaps, pass->link, replay);
}

static int by_end_descending(const void *left, const void *right, void *times) {
    const ebb_copy_times *copies = times;
    return EBB_COMPARE(copies[2 * *(const size_t *)right + EBB_IN].end_ns,
                       copies[2 * *(const size_t *)left + EBB_IN].end_ns);
}

/* A new array: the earliest time at which a copy in can be queued before each op, which is after
 * the copies out that the op waits for. */
static double *find_queue_times(const lengthener *pass) {
    uint32_t count = pass->op_count;
    assert(count > 0);
    double *queue_times_ns = EBB_NEW(double, count + 1);
    for (uint32_t op = 1; op <= count; op++)
        queue_times_ns[op] = ready_ns(pass, op);
    queue_times_ns[0] = queue_times_ns[count] - (start_ns(pass, count) - start_ns(pass, 0));
    for (size_t i = 0; i < pass->schedule->swaps.count; i++) {
        double *at = &queue_times_ns[pass->schedule->swaps.at[i].out_by % count];
        *at = fmax(*at, pass->replay.copies[2 * i + EBB_OUT].end_ns);
    }
    queue_times_ns[count] = queue_times_ns[0] + (start_ns(pass, count) - start_ns(pass, 0));
    return queue_times_ns;
}

/* The first iteration computes the backlog carried over from the previous step. */
static ebb_swaps delay_copies_in(const lengthener *pass) {
    ebb_swaps swaps = ebb_swaps_copy(&pass->schedule->swaps);
    size_t *order = EBB_NEW(size_t, swaps.count);
    for (size_t i = 0; i < swaps.count; i++)
        order[i] = i;
    qsort_r(order, swaps.count, sizeof *order, by_end_descending, pass->replay.copies);
    double *queue_times_ns = find_queue_times(pass);
    uint32_t *copy_ops = ebb_next_copy_ops(pass->cycle, EBB_IN);
    double due_ns = INFINITY; /* when the following copy must begin */
    for (int iteration = 0; iteration < 2; iteration++) {
        due_ns += start_ns(pass, pass->op_count) - start_ns(pass, 0);
        for (size_t i = 0; i < swaps.count; i++) {
            ebb_swap *swap = &swaps.at[order[i]];
            const ebb_copy_times *times = &pass->replay.copies[2 * order[i] + EBB_IN];
            /* A copy queued before one of the program's uploads must also end before it. */
            uint32_t end = (uint32_t)EBB_MIN(
                swap->in_by, ebb_next_copy_op(copy_ops, pass->op_count, swap->in_after + 1));
            double shift_ns =
                start_ns(pass, swap->in_by) - start_ns(pass, swap->in_by % pass->op_count);
            due_ns =
                fmin(due_ns, start_ns(pass, end) - shift_ns) - (times->end_ns - times->begin_ns);
            double begin_ns = due_ns + shift_ns + SAME_NS;
            while (iteration && swap->in_after + 1 < end) {
                uint32_t middle = (swap->in_after + end + 1) / 2;
                if (ebb_start_ns(queue_times_ns, pass->op_count, middle + 1) <= begin_ns)
                    swap->in_after = middle;
                else
                    end = middle;
            }
        }
    }
    free(copy_ops);
    free(queue_times_ns);
    free(order);
    return swaps;
}

/* A new array: how much later each op could begin without delaying any copy. */
static double *find_slack(const lengthener *pass) {
    uint32_t count = pass->op_count;
    assert(count > 0);
    double *slack_ns = EBB_NEW(double, count);
    for (uint32_t op = 0; op < count; op++)
        slack_ns[op] = INFINITY;
    for (size_t i = 0; i < pass->schedule->swaps.count; i++) {
        const ebb_swap *swap = &pass->schedule->swaps.at[i];
        double *out = &slack_ns[swap->out_after % count], *in = &slack_ns[swap->in_after % count];
        *out =
            fmin(*out, times_of(pass, i, EBB_OUT).begin_ns - ready_ns(pass, swap->out_after + 1));
        *in = fmin(*in, times_of(pass, i, EBB_IN).begin_ns - ready_ns(pass, swap->in_after + 1));
    }
    double later_ns = INFINITY;
    for (int iteration = 0; iteration < 2; iteration++)
        for (uint32_t op = count; op-- > 0;) {
            const double *starts_ns = &pass->replay.starts_ns[op];
            later_ns += starts_ns[1] - starts_ns[0] - (double)pass->cycle->ops.at[op].duration_ns;
            slack_ns[op] = later_ns = fmax(fmin(slack_ns[op], later_ns), 0);
        }
    return slack_ns;
}

/* A new array: for each op, the latest that a copy out may end if that op waits for it. */
static double *find_deadlines(const lengthener *pass) {
    uint32_t count = pass->op_count;
    assert(count > 0);
    double *slack_ns = find_slack(pass), *ends_ns = EBB_NEW(double, count + 1);
    for (uint32_t op = 0; op < count; op++)
        ends_ns[op] = pass->replay.starts_ns[op] + slack_ns[op];
    for (size_t i = 0; i < pass->schedule->swaps.count; i++) {
        uint32_t op = pass->schedule->swaps.at[i].in_after + 1;
        double shift_ns = start_ns(pass, op) - start_ns(pass, op % count);
        ends_ns[op % count] =
            fmin(ends_ns[op % count], times_of(pass, i, EBB_IN).begin_ns - shift_ns);
    }
    ends_ns[count] = ends_ns[0] + (start_ns(pass, count) - start_ns(pass, 0));
    free(slack_ns);
    return ends_ns;
}

static ebb_swaps advance_waits_out(const lengthener *pass) {
    ebb_swaps swaps = ebb_swaps_copy(&pass->schedule->swaps);
    double *ends_ns = find_deadlines(pass);
    for (size_t i = 0; i < swaps.count; i++) {
        ebb_swap *swap = &swaps.at[i];
        double end_ns = times_of(pass, i, EBB_OUT).end_ns - SAME_NS;
        for (uint32_t low = swap->out_after + 1; low < swap->out_by;) {
            uint32_t middle = (low + swap->out_by) / 2;
            if (ebb_start_ns(ends_ns, pass->op_count, middle) >= end_ns)
                swap->out_by = middle;
            else
                low = middle + 1;
        }
    }
    free(ends_ns);
    return swaps;
}

void ebb_lengthen_swaps(const ebb_cycle *cycle, const ebb_link *link, ebb_schedule *schedule) {
    lengthener pass = {cycle,
                       link,
                       schedule,
                       (uint32_t)cycle->ops.count,
                       {EBB_NEW(double, cycle->ops.count + 1),
                        EBB_NEW(ebb_copy_times, 2 * schedule->swaps.count)}};
    schedule->step_ns = ebb_replay(cycle, &schedule->swaps, link, &pass.replay);
    replace_if_no_slower(&pass, delay_copies_in(&pass), &pass.replay);
    replace_if_no_slower(&pass, advance_waits_out(&pass), NULL);
    free(pass.replay.starts_ns);
    free(pass.replay.copies);
}
