/* Each channel is first in, first out, so the bytes in flight at an op are a difference of two
 * running sums, and the limit becomes a bound on one of them. */
#include "tool/evict/search/copy_scheduler.h"

#include <math.h>
#include <string.h>

void ebb_copy_scheduler_init(ebb_copy_scheduler *s, const ebb_solution *solution) {
    size_t intervals = solution->problem->intervals.count, ops = solution->problem->op_count;
    *s = (ebb_copy_scheduler){
        solution,
        {EBB_NEW(ebb_timed_copy, intervals), EBB_NEW(ebb_timed_copy, intervals)},
        {EBB_NEW(uint32_t, intervals), EBB_NEW(uint32_t, intervals)},
        .room_bytes = EBB_NEW(int64_t, ops),
        .sums_bytes = EBB_NEW(int64_t, ops),
        .counts = EBB_NEW(uint32_t, ops + 1)};
    EBB_RESERVE(s->stalls, 4 * intervals);
}

void ebb_copy_scheduler_free(ebb_copy_scheduler *s) {
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++) {
        free(s->queues[direction]);
        free(s->places[direction]);
    }
    free(s->stalls.at);
    free(s->room_bytes);
    free(s->sums_bytes);
    free(s->counts);
}

static int32_t op_count(const ebb_copy_scheduler *s) {
    return (int32_t)s->solution->problem->op_count;
}

static uint32_t eviction_count(const ebb_copy_scheduler *s) {
    return (uint32_t)s->solution->evictions.count;
}

/* The op, within a step, at which an eviction's copy out is queued or its copy in is awaited. */
static int32_t fixed_op(const ebb_copy_scheduler *s, const ebb_eviction *eviction,
                        ebb_direction direction) {
    int32_t op = (int32_t)(direction == EBB_OUT ? eviction->from : eviction->to);
    return op < op_count(s) ? op : op - op_count(s);
}

/* A counting sort. Returns the bytes that the queue moves in a step. */
static int64_t sort_queue(ebb_copy_scheduler *s, ebb_direction direction) {
    const ebb_evictions *evictions = &s->solution->evictions;
    int32_t ops = op_count(s);
    int64_t total_bytes = 0;
    memset(s->counts, 0, ((size_t)ops + 1) * sizeof *s->counts);
    EBB_EACH (eviction, *evictions)
        s->counts[fixed_op(s, eviction, direction) + 1]++;
    for (int32_t op = 1; op < ops; op++)
        s->counts[op] += s->counts[op - 1];
    for (uint32_t i = 0; i < evictions->count; i++) {
        const ebb_evictable_interval *interval =
            &s->solution->problem->intervals.at[evictions->at[i].interval];
        int32_t op = fixed_op(s, &evictions->at[i], direction);
        ebb_timed_copy *copy = &s->queues[direction][s->places[direction][i] = s->counts[op]++];
        copy->eviction = i;
        copy->queued = copy->awaited = op;
        copy->padded_bytes = interval->padded_bytes;
        copy->copy_ns = interval->copy_ns[direction];
        copy->duplex_ns = interval->duplex_ns[direction];
        total_bytes += interval->padded_bytes;
        s->busy_ns += copy->copy_ns;
    }
    return total_bytes;
}

static void measure_room(ebb_copy_scheduler *s, int64_t limit_bytes) {
    const int64_t *changes = s->solution->changes, *loads = s->solution->problem->loads;
    for (int32_t op = 0, ops = op_count(s); op < ops; op++) {
        limit_bytes -= changes[op];
        s->room_bytes[op] = limit_bytes - loads[op];
    }
}

/* When a copy in must start to end by end_ns without overlapping one of the program's uploads. It
 * cannot be queued before op `earliest`. */
static double latest_start_ns(const ebb_eviction_problem *problem, const ebb_timed_copy *copy,
                              int32_t earliest, double end_ns) {
    int32_t ops = (int32_t)problem->op_count;
    double begin_ns = end_ns - copy->duplex_ns, clear_ns = begin_ns;
    int32_t copy_op = ebb_problem_next_program_copy(problem, EBB_IN, EBB_MAX(earliest, -ops));
    if (copy_op >= copy->awaited)
        return begin_ns;
    for (int32_t op = copy->awaited - 1; op >= copy_op; op--) {
        if (ebb_problem_op_start_ns(problem, op + 1) <= clear_ns)
            break;
        if (ebb_problem_next_program_copy(problem, EBB_IN, op) == op)
            clear_ns = EBB_MIN(clear_ns, ebb_problem_op_start_ns(problem, op) - copy->duplex_ns);
    }
    return clear_ns >= ebb_problem_op_start_ns(problem, EBB_MAX(earliest, -ops)) ? clear_ns
                                                                                 : begin_ns;
}

/* Backwards through the queue; twice if copies reach into the previous step.
 */
static void queue_just_in_time(ebb_copy_scheduler *s) {
    const ebb_eviction_problem *problem = s->solution->problem;
    double step_ns = ebb_problem_op_start_ns(problem, 0), due_ns = INFINITY;
    int32_t ops = op_count(s);
    for (int iteration = 0; iteration < 2 && (!iteration || due_ns < step_ns); iteration++) {
        due_ns += step_ns;
        int32_t op = ops;
        for (uint32_t i = eviction_count(s); i-- > 0;) {
            ebb_timed_copy *copy = &s->queues[EBB_IN][i];
            const ebb_eviction *eviction = &s->solution->evictions.at[copy->eviction];
            int32_t earliest = copy->awaited - (int32_t)(eviction->to - eviction->earliest_in);
            due_ns =
                latest_start_ns(problem, copy, earliest,
                                EBB_MIN(due_ns, ebb_problem_op_start_ns(problem, copy->awaited)));
            op = EBB_MIN(op, copy->awaited);
            while (op > -ops && ebb_problem_op_start_ns(problem, op) > due_ns)
                op--;
            copy->queued = EBB_MAX(op, earliest);
        }
    }
}

/* Delays each copy in until there is room for it. */
static void queue_within_room(ebb_copy_scheduler *s, int64_t total_bytes) {
    ebb_timed_copy *queue = s->queues[EBB_IN];
    int32_t ops = op_count(s);
    uint32_t count = eviction_count(s);
    /* The most bytes that may have been queued by each op: the minimum, over it and all later ops,
     * of the bytes awaited plus the room. */
    int64_t *max_bytes = s->sums_bytes, min_bytes = INT64_MAX, awaited_bytes = total_bytes;
    for (int32_t op = ops - 1, i = (int32_t)count - 1; op >= 0; op--) {
        for (; i >= 0 && queue[i].awaited > op; i--)
            awaited_bytes -= queue[i].padded_bytes;
        min_bytes = EBB_MIN(min_bytes, awaited_bytes + s->room_bytes[op]);
        max_bytes[op] = min_bytes;
    }
    int32_t op = -ops;
    for (int iteration = 0; iteration < 2 && (!iteration || op > queue->queued);
         iteration++, op -= ops) {
        int64_t queued_bytes = 0;
        for (uint32_t i = 0; i < count; i++) {
            queued_bytes += queue[i].padded_bytes;
            op = EBB_MAX(op, queue[i].queued);
            if (queued_bytes > min_bytes)
                op = EBB_MAX(op, 0);
            while (op < 0 ? max_bytes[op + ops] - total_bytes < queued_bytes
                          : max_bytes[op] < queued_bytes)
                op++;
            queue[i].queued = op;
        }
    }
}

/* Awaits each copy out at the first op that needs its memory, given the copies in. */
static void await_when_needed(ebb_copy_scheduler *s, int64_t total_bytes) {
    ebb_timed_copy *outs = s->queues[EBB_OUT], *ins = s->queues[EBB_IN];
    int32_t ops = op_count(s);
    uint32_t count = eviction_count(s);
    int64_t *over_bytes = memset(s->sums_bytes, 0, (size_t)ops * sizeof *over_bytes);
    for (uint32_t i = 0; i < count; i++) {
        over_bytes[outs[i].queued] += outs[i].padded_bytes;
        over_bytes[ins[i].awaited] -= ins[i].padded_bytes;
        over_bytes[ins[i].queued < 0 ? ins[i].queued + ops : ins[i].queued] += ins[i].padded_bytes;
        over_bytes[0] += ins[i].queued < 0 ? ins[i].padded_bytes : 0;
    }
    for (int64_t op = 0, sum_bytes = 0; op < ops; op++) {
        sum_bytes += over_bytes[op];
        over_bytes[op] = sum_bytes - s->room_bytes[op];
    }
    int64_t freed_bytes = 0;
    for (int32_t i = 0, op = 0; i < (int32_t)count; freed_bytes += outs[i++].padded_bytes) {
        const ebb_eviction *eviction = &s->solution->evictions.at[outs[i].eviction];
        const ebb_timed_copy *in = &ins[s->places[EBB_IN][outs[i].eviction]];
        int32_t last = outs[i].queued + (int32_t)(eviction->to - eviction->from) -
                       (in->awaited - in->queued) - 1;
        op = EBB_MAX(op, outs[i].queued);
        while (op < last &&
               (op < ops ? over_bytes[op] : over_bytes[op - ops] + total_bytes) <= freed_bytes)
            op++;
        outs[i].awaited = EBB_MIN(op, last);
    }
    /* A copy ends before the next in its queue, so it can be awaited no later than that one. */
    for (int32_t iteration = 0, latest = INT32_MAX; iteration < 2; iteration++, latest += ops)
        for (uint32_t i = count; i-- > 0 && (!iteration || outs[i].awaited > latest);)
            latest = outs[i].awaited = EBB_MIN(outs[i].awaited, latest);
}

/* Sets the latest start of each copy that makes neither it nor a later one late. */
static void set_latest_starts(ebb_copy_scheduler *s, ebb_direction direction) {
    double due_ns = INFINITY;
    for (uint32_t i = eviction_count(s); i-- > 0;) {
        ebb_timed_copy *copy = &s->queues[direction][i];
        due_ns = EBB_MIN(due_ns, ebb_problem_op_start_ns(s->solution->problem, copy->awaited));
        copy->latest_ns = due_ns -= copy->duplex_ns;
    }
}

/* Delays a copy past each op that would wait for it, unless being late would cost more than that
 * wait. Returns when its channel is free again, ignoring stalls. */
static double avoid_program_copy(const ebb_eviction_problem *problem, ebb_direction direction,
                                 ebb_timed_copy *copy, double free_ns) {
    for (;;) {
        double end_ns =
            EBB_MAX(free_ns, ebb_problem_op_start_ns(problem, copy->queued)) + copy->duplex_ns;
        int32_t copy_op = ebb_problem_next_program_copy(problem, direction, copy->queued);
        if (copy_op >= copy->awaited)
            return EBB_MIN(end_ns, ebb_problem_op_start_ns(problem, copy->awaited));
        double wait_ns = end_ns - ebb_problem_op_start_ns(problem, copy_op);
        double late_ns = ebb_problem_op_start_ns(problem, copy_op + 1) - copy->latest_ns;
        if (wait_ns <= 0 || wait_ns < EBB_MIN(late_ns, copy->duplex_ns) - 1)
            return EBB_MIN(end_ns, ebb_problem_op_start_ns(problem, copy_op));
        copy->queued = copy_op + 1;
    }
}

/* The first iteration computes the backlog carried over from the previous step. The queue keeps its
 * order, across the end of the step too. */
static void avoid_program_copies(ebb_copy_scheduler *s, ebb_direction direction) {
    const ebb_eviction_problem *problem = s->solution->problem;
    if (!problem->copy_ops[direction])
        return;
    set_latest_starts(s, direction);
    ebb_timed_copy *queue = s->queues[direction], *end = queue + eviction_count(s);
    double free_ns = -INFINITY;
    int32_t op = queue->queued;
    for (int iteration = 0;
         iteration < 2 && (!iteration || op > queue->queued ||
                           free_ns > ebb_problem_op_start_ns(problem, queue->queued));
         iteration++) {
        for (ebb_timed_copy *copy = queue; copy < end; op = copy++->queued) {
            copy->queued = EBB_MAX(copy->queued, op);
            free_ns = avoid_program_copy(problem, direction, copy, free_ns);
        }
        op -= op_count(s);
        free_ns -= ebb_problem_op_start_ns(problem, 0);
    }
    for (ebb_timed_copy *copy = queue; copy < end && copy->queued < op; copy++)
        copy->queued = op;
}

/* A position in one channel's sequence of queue events or of await events. */
typedef struct {
    uint32_t place, step;
    int32_t op;
} schedule_cursor;

typedef struct {
    schedule_cursor
        cursors[4];      /* in their order between ops: queue out, await out, queue in, await in */
    int32_t copy_ops[2]; /* by ebb_direction: the next op that will wait for all that is queued */
    double free_ns[2], stall_ns;
} simulation;

static int32_t op_of(const ebb_copy_scheduler *s, const schedule_cursor *c, int kind) {
    const ebb_timed_copy *copy = &s->queues[kind / 2][c->place];
    return (kind % 2 ? copy->awaited : copy->queued) + (int32_t)c->step * op_count(s);
}

static void process_event(ebb_copy_scheduler *s, simulation *sim, int kind) {
    schedule_cursor *c = &sim->cursors[kind];
    ebb_direction direction = kind / 2;
    ebb_timed_copy *copy = &s->queues[direction][c->place];
    double now_ns = ebb_problem_op_start_ns(s->solution->problem, c->op) + sim->stall_ns;
    double *done_ns = &copy->done_ns[c->step % 4];
    if (kind % 2 == 0) {
        double begin_ns = EBB_MAX(now_ns, sim->free_ns[direction]);
        bool shares = sim->free_ns[!direction] > begin_ns;
        *done_ns = sim->free_ns[direction] = begin_ns + (shares ? copy->duplex_ns : copy->copy_ns);
        sim->copy_ops[direction] =
            ebb_problem_next_program_copy(s->solution->problem, direction, c->op);
    } else if (*done_ns > now_ns) {
        sim->stall_ns += *done_ns - now_ns;
        s->stalls.at[s->stalls.count++] = (ebb_stall){direction, c->place, *done_ns - now_ns};
    }
    if (++c->place == eviction_count(s)) {
        c->place = 0;
        c->step++;
    }
    c->op = op_of(s, c, kind);
}

static void process_program_copy(ebb_copy_scheduler *s, simulation *sim, ebb_direction direction) {
    double stall_ns = sim->free_ns[direction] -
                      ebb_problem_op_start_ns(s->solution->problem, sim->copy_ops[direction]) -
                      sim->stall_ns;
    uint32_t next = sim->cursors[2 * (size_t)direction].place,
             last = (next ? next : eviction_count(s)) - 1;
    sim->copy_ops[direction] = INT32_MAX;
    if (stall_ns <= 0)
        return;
    sim->stall_ns += stall_ns;
    s->stalls.at[s->stalls.count++] = (ebb_stall){direction, last, stall_ns};
}

static void run_until(ebb_copy_scheduler *s, simulation *sim, int32_t end) {
    s->stalls.count = 0;
    for (;;) {
        const schedule_cursor *c = sim->cursors;
        int out = c[1].op < c[0].op, in = 2 + (c[3].op < c[2].op);
        int kind = c[in].op < c[out].op ? in : out;
        ebb_direction direction = sim->copy_ops[EBB_IN] < sim->copy_ops[EBB_OUT] ? EBB_IN : EBB_OUT;
        if (sim->copy_ops[direction] < EBB_MIN(c[kind].op, end))
            process_program_copy(s, sim, direction);
        else if (c[kind].op < end)
            process_event(s, sim, kind);
        else
            return;
    }
}

/* The time by which each channel has finished, or the step has ended if that is later. */
static void read_clocks(const ebb_copy_scheduler *s, const simulation *sim, int32_t op,
                        double *clocks_ns) {
    double now_ns = ebb_problem_op_start_ns(s->solution->problem, op) + sim->stall_ns;
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++)
        clocks_ns[direction] = fmax(now_ns, sim->free_ns[direction]) -
                               ebb_problem_op_start_ns(s->solution->problem, op);
}

static double simulate(ebb_copy_scheduler *s) {
    int32_t ops = op_count(s);
    simulation sim = {.copy_ops = {INT32_MAX, INT32_MAX}};
    for (int kind = 0; kind < 4; kind++)
        sim.cursors[kind].op = op_of(s, &sim.cursors[kind], kind);
    bool crosses =
        sim.cursors[2].op < 0 || s->queues[EBB_OUT][eviction_count(s) - 1].awaited >= ops;
    run_until(s, &sim, ops);
    const ebb_link *link = &s->solution->problem->link;
    s->exact =
        !crosses && !memcmp(link->bytes_per_s, link->duplex_bytes_per_s, sizeof link->bytes_per_s);
    if (!crosses)
        return sim.stall_ns;
    double first_ns = sim.stall_ns, before_ns[2], after_ns[2];
    read_clocks(s, &sim, ops, before_ns);
    run_until(s, &sim, 2 * ops);
    read_clocks(s, &sim, 2 * ops, after_ns);
    return fmax(sim.stall_ns - first_ns,
                fmax(after_ns[EBB_OUT] - before_ns[EBB_OUT], after_ns[EBB_IN] - before_ns[EBB_IN]));
}

double ebb_copy_scheduler_run(ebb_copy_scheduler *s, int64_t limit_bytes) {
    s->busy_ns = 0;
    s->exact = true;
    s->stalls.count = 0;
    if (!eviction_count(s))
        return 0;
    sort_queue(s, EBB_OUT);
    int64_t total_bytes = sort_queue(s, EBB_IN);
    measure_room(s, limit_bytes);
    queue_just_in_time(s);
    queue_within_room(s, total_bytes);
    avoid_program_copies(s, EBB_IN);
    await_when_needed(s, total_bytes);
    avoid_program_copies(s, EBB_OUT);
    double stall_ns = simulate(s);
    const ebb_eviction_problem *problem = s->solution->problem;
    if (!ebb_shares_copies(problem->cycle) && problem->launch_delay_ns_per_byte == 0)
        return stall_ns;
    s->exact &= !ebb_shares_copies(problem->cycle);
    EBB_EACH (eviction, s->solution->evictions)
        stall_ns += problem->intervals.at[eviction->interval].overhead_ns;
    return stall_ns;
}

ebb_swaps ebb_copy_scheduler_swaps(const ebb_copy_scheduler *s) {
    ebb_swaps swaps = {0};
    for (uint32_t i = 0; i < eviction_count(s); i++) {
        const ebb_eviction *eviction = &s->solution->evictions.at[i];
        const ebb_evictable_interval *interval =
            &s->solution->problem->intervals.at[eviction->interval];
        const ebb_timed_copy *out = &s->queues[EBB_OUT][s->places[EBB_OUT][i]];
        const ebb_timed_copy *in = &s->queues[EBB_IN][s->places[EBB_IN][i]];
        uint32_t delay_ops = (uint32_t)(out->queued - fixed_op(s, eviction, EBB_OUT));
        uint32_t from = eviction->from + delay_ops + interval->shift,
                 to = eviction->to + interval->shift;
        if (s->solution->problem->cycle->blocks.at[interval->block].life == EBB_LIFE_PERSISTENT) {
            uint32_t whole_steps = (from - 1) / (uint32_t)op_count(s) * (uint32_t)op_count(s);
            from -= whole_steps;
            to -= whole_steps;
        }
        EBB_PUSH(swaps, {interval->block, from - 1, from + (uint32_t)(out->awaited - out->queued),
                         to - (uint32_t)(in->awaited - in->queued) - 1, to});
    }
    ebb_swaps_sort(&swaps);
    return swaps;
}
