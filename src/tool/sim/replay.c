#include "tool/sim/replay.h"

#include "tool/sim/launch_delay.h"
#include "tool/sim/shared_copies.h"

#include <math.h>

enum { MAX_STEPS = 32 };

typedef struct {
    uint32_t op, deadline, copy; /* copy = 2 * swap + way */
    bool waits;
} action;

typedef struct {
    uint32_t *queue; /* a ring: a copy is awaited before it is queued again */
    size_t head, tail;
    double latency_ns, bytes; /* remaining, of the copy at the head */
} channel;

typedef struct {
    const ebb_cycle *cycle;
    const ebb_swaps *swaps;
    const uint64_t *sizes_bytes; /* by swap */
    const ebb_link *link;
    channel channels[2];
    double now_ns;
    double *begun_ns, *done_ns; /* by copy; done_ns is infinite while it is in flight */
} simulator;

static int by_order_between_ops(const void *left, const void *right) {
    const action *a = left, *b = right;
    EBB_ORDER_BY(a->op, b->op);
    EBB_ORDER_BY(a->copy % 2, b->copy % 2);
    EBB_ORDER_BY(a->waits, b->waits);
    EBB_ORDER_BY(a->deadline, b->deadline);
    return EBB_COMPARE(a->copy, b->copy);
}

static bool is_busy(const channel *c) {
    return c->head != c->tail;
}

static void start_next_copy(const simulator *m, channel *c, double at_ns) {
    uint32_t copy = c->queue[c->head % m->swaps->count], swap = copy / 2;
    m->begun_ns[copy] = at_ns;
    c->latency_ns = (double)m->link->latency_ns;
    c->bytes = (double)m->sizes_bytes[swap];
}

/* Runs the link until a copy ends, or until the given time if that is sooner. */
static void run_link(simulator *m, double until_ns) {
    bool duplex = is_busy(&m->channels[EBB_OUT]) && is_busy(&m->channels[EBB_IN]);
    const uint64_t *rates = duplex ? m->link->duplex_bytes_per_s : m->link->bytes_per_s;
    double ends_ns[2];
    for (int direction = 0; direction < 2; direction++) {
        const channel *c = &m->channels[direction];
        ends_ns[direction] =
            is_busy(c) ? m->now_ns + c->latency_ns + c->bytes * 1e9 / (double)rates[direction]
                       : INFINITY;
        until_ns = EBB_MIN(until_ns, ends_ns[direction]);
    }
    for (int direction = 0; direction < 2; direction++) {
        channel *c = &m->channels[direction];
        if (ends_ns[direction] <= until_ns) {
            m->done_ns[c->queue[c->head++ % m->swaps->count]] = until_ns;
            if (is_busy(c))
                start_next_copy(m, c, until_ns);
        } else if (is_busy(c)) {
            double moving_ns = until_ns - m->now_ns - c->latency_ns;
            c->latency_ns = EBB_MAX(-moving_ns, 0);
            c->bytes -= EBB_MAX(moving_ns, 0) * (double)rates[direction] / 1e9;
        }
    }
    m->now_ns = until_ns;
}

/* Returns the stall. */
static double run_action(simulator *m, const action *next, double due_ns) {
    while (m->now_ns < due_ns)
        run_link(m, due_ns);
    channel *c = &m->channels[next->copy % 2 ? EBB_IN : EBB_OUT];
    if (next->waits) {
        while (isinf(m->done_ns[next->copy]))
            run_link(m, INFINITY);
        return EBB_MAX(m->done_ns[next->copy] - due_ns, 0);
    }
    m->done_ns[next->copy] = INFINITY;
    c->queue[c->tail++ % m->swaps->count] = next->copy;
    if (c->tail - c->head == 1)
        start_next_copy(m, c, m->now_ns);
    return 0;
}

/* The program's own copy queues behind the swap copies on its channel. The op's duration already
 * includes the copy's time on an idle link, up to `max_ns`; any extra is returned as a stall. */
static double copy_for_program(simulator *m, ebb_direction direction, uint64_t bytes, double due_ns,
                               double max_ns) {
    channel *c = &m->channels[direction];
    while (m->now_ns < due_ns)
        run_link(m, due_ns);
    double begin_ns = due_ns;
    while (is_busy(c)) {
        run_link(m, INFINITY);
        begin_ns = m->now_ns;
    }
    if (!is_busy(&m->channels[!direction]))
        return begin_ns - due_ns;
    double rate = (double)m->link->bytes_per_s[direction] / 1e9;
    double alone_ns = EBB_MIN((double)bytes / rate, max_ns), from_ns = m->now_ns;
    c->queue[c->tail++ % m->swaps->count] = (uint32_t)(2 * m->swaps->count);
    c->latency_ns = 0;
    c->bytes = alone_ns * rate;
    while (is_busy(c))
        run_link(m, INFINITY);
    return begin_ns - due_ns + EBB_MAX(m->now_ns - from_ns - alone_ns, 0);
}

/* Returns the stall. An op that copies both ways reads first, and gives each half its time. */
static double copy_for_op(simulator *m, const ebb_cycle_op *op, double due_ns) {
    bool both = op->copied_bytes[EBB_OUT] && op->copied_bytes[EBB_IN];
    double stall_ns = 0, max_ns = (double)op->duration_ns / (both ? 2 : 1);
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++)
        if (op->copied_bytes[direction])
            stall_ns += copy_for_program(m, direction, op->copied_bytes[direction],
                                         due_ns + stall_ns, max_ns);
    return stall_ns;
}

/* Estimates the step time. A step's state is its start time and the end times of the copies that
 * crossed into it. In the long run no time can grow faster than the fastest did over any run of
 * steps, so a backlog counts even before it stalls an op. */
static double growth_ns(const double *states, size_t width, size_t last, bool *settled) {
    double min_ns = INFINITY;
    for (size_t from = 0; from < last; from++) {
        double low_ns = INFINITY, high_ns = 0;
        for (size_t i = 0; i < width; i++) {
            double rise_ns =
                (states[last * width + i] - states[from * width + i]) / (double)(last - from);
            low_ns = EBB_MIN(low_ns, rise_ns);
            high_ns = EBB_MAX(high_ns, rise_ns);
        }
        *settled |= high_ns - low_ns < 0.25;
        min_ns = EBB_MIN(min_ns, high_ns);
    }
    return min_ns;
}

typedef struct {
    EBB_VEC(action) actions;
    uint32_t *column; /* by copy: its index in a state, or 0 if it stays within a step */
    size_t width;
} action_list;

static action_list list_actions(const ebb_swaps *swaps, uint32_t op_count) {
    action_list list = {.column = EBB_NEW(uint32_t, 2 * swaps->count), .width = 1};
    for (uint32_t copy = 0; copy < 2 * swaps->count; copy++) {
        const ebb_swap *swap = &swaps->at[copy / 2];
        uint32_t after = copy % 2 ? swap->in_after : swap->out_after;
        uint32_t by = copy % 2 ? swap->in_by : swap->out_by;
        EBB_PUSH(list.actions, {(after + 1) % op_count, by - after, copy, false});
        EBB_PUSH(list.actions, {by % op_count, 0, copy, true});
        if (by % op_count < (after + 1) % op_count)
            list.column[copy] = (uint32_t)list.width++;
    }
    EBB_SORT(list.actions, by_order_between_ops);
    return list;
}

static double simulate(const ebb_cycle *cycle, const ebb_swaps *swaps, const uint64_t *sizes_bytes,
                       const ebb_link *link, const ebb_replay_times *times) {
    uint32_t op_count = (uint32_t)cycle->ops.count;
    double *starts_ns = times ? times->starts_ns : NULL;
    if (!op_count)
        return (double)cycle->step_ns;
    action_list list = list_actions(swaps, op_count);
    simulator m = {.cycle = cycle, .swaps = swaps, .sizes_bytes = sizes_bytes, .link = link};
    m.begun_ns = EBB_NEW(double, 2 * swaps->count);
    m.done_ns = EBB_NEW(double, 2 * swaps->count + 1); /* the last is for the program's copies */
    for (int direction = 0; direction < 2; direction++)
        m.channels[direction].queue = EBB_NEW(uint32_t, swaps->count);
    double *states = EBB_NEW(double, MAX_STEPS *list.width), time_ns = 0, step_ns = 0;
    bool settled = false;
    for (size_t step = 0; step < MAX_STEPS && !settled; step++) {
        double *state = &states[step * list.width];
        size_t next = 0;
        state[0] = time_ns;
        for (uint32_t op = 0; op < op_count; op++) {
            for (; next < list.actions.count && list.actions.at[next].op == op; next++) {
                const action *a = &list.actions.at[next];
                time_ns += run_action(&m, a, time_ns);
                if (a->waits && list.column[a->copy])
                    state[list.column[a->copy]] = m.done_ns[a->copy];
                if (a->waits && times && times->copies)
                    times->copies[a->copy] = (ebb_copy_times){m.begun_ns[a->copy] - state[0],
                                                              m.done_ns[a->copy] - state[0]};
            }
            const ebb_cycle_op *own = &cycle->ops.at[op];
            if (own->copied_bytes[EBB_OUT] | own->copied_bytes[EBB_IN])
                time_ns += copy_for_op(&m, own, time_ns);
            if (starts_ns)
                starts_ns[op] = time_ns - state[0];
            time_ns += (double)own->duration_ns;
        }
        if (starts_ns)
            starts_ns[op_count] = time_ns - state[0] + starts_ns[0];
        if (step >= 2) /* nothing crossed into the first */
            step_ns = growth_ns(states + list.width, list.width, step - 1, &settled);
    }
    free(states);
    free(m.begun_ns);
    free(m.done_ns);
    free(m.channels[EBB_OUT].queue);
    free(m.channels[EBB_IN].queue);
    free(list.actions.at);
    free(list.column);
    return step_ns;
}

static double simulate_shared(const ebb_cycle *cycle, const ebb_swaps *swaps, const ebb_link *link,
                              const ebb_replay_times *times) {
    ebb_shared_copies shared = ebb_share_copies(cycle, swaps);
    ebb_replay_times own = {times ? times->starts_ns : NULL,
                            EBB_NEW(ebb_copy_times, 2 * shared.swaps.count)};
    double step_ns = simulate(cycle, &shared.swaps, shared.sizes_bytes, link, &own);
    for (size_t i = 0; times && times->copies && i < 2 * swaps->count; i++)
        times->copies[i] = own.copies[2 * (size_t)shared.index_of_swap[i / 2] + i % 2];
    step_ns += shared.call_ns;
    free(own.copies);
    ebb_shared_copies_free(&shared);
    return step_ns;
}

double ebb_replay(const ebb_cycle *cycle, const ebb_swaps *swaps, const ebb_link *link,
                  const ebb_replay_times *times) {
    if (ebb_shares_copies(cycle))
        return simulate_shared(cycle, swaps, link, times);
    uint64_t *sizes_bytes = EBB_NEW(uint64_t, swaps->count);
    double swapped_bytes = 0;
    for (size_t i = 0; i < swaps->count; i++) {
        sizes_bytes[i] = cycle->blocks.at[swaps->at[i].block].size_bytes;
        swapped_bytes += (double)sizes_bytes[i];
    }
    double step_ns = simulate(cycle, swaps, sizes_bytes, link, times);
    free(sizes_bytes);
    return step_ns + swapped_bytes * ebb_launch_delay_ns_per_byte(cycle, link);
}
