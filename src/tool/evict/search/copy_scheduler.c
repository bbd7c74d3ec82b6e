/* Each channel is first in, first out, so the bytes in flight at an op are a difference of two
 * running sums, and the limit becomes a bound on one of them. */
#include "tool/evict/search/copy_scheduler.h"

#include <math.h>
#include <string.h>

void ebb_copy_scheduler_init(ebb_copy_scheduler *t, const ebb_solution *draft) {
    size_t gaps = draft->idles->gaps.count, ops = draft->idles->op_count;
    *t = (ebb_copy_scheduler){draft,
                              {EBB_NEW(ebb_timed_copy, gaps), EBB_NEW(ebb_timed_copy, gaps)},
                              {EBB_NEW(uint32_t, gaps), EBB_NEW(uint32_t, gaps)},
                              .room_bytes = EBB_NEW(int64_t, ops),
                              .sums_bytes = EBB_NEW(int64_t, ops),
                              .counts = EBB_NEW(uint32_t, ops + 1)};
    EBB_RESERVE(t->stalls, 4 * gaps);
}

void ebb_copy_scheduler_free(ebb_copy_scheduler *t) {
    for (int way = EBB_OUT; way <= EBB_IN; way++) {
        free(t->queues[way]);
        free(t->places[way]);
    }
    free(t->stalls.at);
    free(t->room_bytes);
    free(t->sums_bytes);
    free(t->counts);
}

static int32_t op_count(const ebb_copy_scheduler *t) {
    return (int32_t)t->draft->idles->op_count;
}

static uint32_t trip_count(const ebb_copy_scheduler *t) {
    return (uint32_t)t->draft->trips.count;
}

/* Where a trip's copy out is queued, or its copy in awaited, within a step. */
static int32_t fixed_op(const ebb_copy_scheduler *t, const ebb_eviction *trip, ebb_direction way) {
    int32_t op = (int32_t)(way == EBB_OUT ? trip->from : trip->to);
    return op < op_count(t) ? op : op - op_count(t);
}

/* A counting sort. Returns the bytes that the queue moves in a step. */
static int64_t line_up(ebb_copy_scheduler *t, ebb_direction way) {
    const ebb_evictions *trips = &t->draft->trips;
    int32_t ops = op_count(t);
    int64_t total_bytes = 0;
    memset(t->counts, 0, ((size_t)ops + 1) * sizeof *t->counts);
    EBB_EACH (trip, *trips)
        t->counts[fixed_op(t, trip, way) + 1]++;
    for (int32_t op = 1; op < ops; op++)
        t->counts[op] += t->counts[op - 1];
    for (uint32_t i = 0; i < trips->count; i++) {
        const ebb_evictable_interval *gap = &t->draft->idles->gaps.at[trips->at[i].gap];
        int32_t op = fixed_op(t, &trips->at[i], way);
        ebb_timed_copy *copy = &t->queues[way][t->places[way][i] = t->counts[op]++];
        copy->trip = i;
        copy->queued = copy->awaited = op;
        copy->held_bytes = gap->held_bytes;
        copy->copy_ns = gap->copy_ns[way];
        copy->duplex_ns = gap->duplex_ns[way];
        total_bytes += gap->held_bytes;
        t->busy_ns += copy->copy_ns;
    }
    return total_bytes;
}

static void measure_room(ebb_copy_scheduler *t, int64_t limit_bytes) {
    const int64_t *changes = t->draft->changes, *loads = t->draft->idles->loads;
    for (int32_t op = 0, ops = op_count(t); op < ops; op++) {
        limit_bytes -= changes[op];
        t->room_bytes[op] = limit_bytes - loads[op];
    }
}

/* When a copy in must begin so as to end by a time, and not be under way when the program uploads.
 * It may be queued no sooner than before op `earliest`. */
static double latest_beginning(const ebb_eviction_problem *idles, const ebb_timed_copy *copy,
                               int32_t earliest, double end_ns) {
    int32_t ops = (int32_t)idles->op_count;
    double begin_ns = end_ns - copy->duplex_ns, clear_ns = begin_ns;
    int32_t copier = ebb_problem_next_program_copy(idles, EBB_IN, EBB_MAX(earliest, -ops));
    if (copier >= copy->awaited)
        return begin_ns;
    for (int32_t op = copy->awaited - 1; op >= copier; op--) {
        if (ebb_problem_op_start_ns(idles, op + 1) <= clear_ns)
            break;
        if (ebb_problem_next_program_copy(idles, EBB_IN, op) == op)
            clear_ns = EBB_MIN(clear_ns, ebb_problem_op_start_ns(idles, op) - copy->duplex_ns);
    }
    return clear_ns >= ebb_problem_op_start_ns(idles, EBB_MAX(earliest, -ops)) ? clear_ns
                                                                               : begin_ns;
}

/* Backwards through the queue; a second lap is needed if copies reach into the step before. */
static void queue_just_in_time(ebb_copy_scheduler *t) {
    const ebb_eviction_problem *idles = t->draft->idles;
    double step_ns = ebb_problem_op_start_ns(idles, 0), due_ns = INFINITY;
    int32_t ops = op_count(t);
    for (int lap = 0; lap < 2 && (!lap || due_ns < step_ns); lap++) {
        due_ns += step_ns;
        int32_t op = ops;
        for (uint32_t i = trip_count(t); i-- > 0;) {
            ebb_timed_copy *copy = &t->queues[EBB_IN][i];
            const ebb_eviction *trip = &t->draft->trips.at[copy->trip];
            int32_t earliest = copy->awaited - (int32_t)(trip->to - trip->hold);
            due_ns =
                latest_beginning(idles, copy, earliest,
                                 EBB_MIN(due_ns, ebb_problem_op_start_ns(idles, copy->awaited)));
            op = EBB_MIN(op, copy->awaited);
            while (op > -ops && ebb_problem_op_start_ns(idles, op) > due_ns)
                op--;
            copy->queued = EBB_MAX(op, earliest);
        }
    }
}

/* Puts copies in off until they fit, and takes what they then hold out of the room. */
static void queue_within_room(ebb_copy_scheduler *t, int64_t total_bytes) {
    ebb_timed_copy *queue = t->queues[EBB_IN];
    int32_t ops = op_count(t);
    uint32_t count = trip_count(t);
    /* The most bytes that may have been queued by each op: those awaited, and the room, at it or
     * any later one. */
    int64_t *most_bytes = t->sums_bytes, least_bytes = INT64_MAX, awaited_bytes = total_bytes;
    for (int32_t op = ops - 1, i = (int32_t)count - 1; op >= 0; op--) {
        for (; i >= 0 && queue[i].awaited > op; i--)
            awaited_bytes -= queue[i].held_bytes;
        least_bytes = EBB_MIN(least_bytes, awaited_bytes + t->room_bytes[op]);
        most_bytes[op] = least_bytes;
    }
    int32_t op = -ops;
    for (int lap = 0; lap < 2 && (!lap || op > queue->queued); lap++, op -= ops) {
        int64_t queued_bytes = 0;
        for (uint32_t i = 0; i < count; i++) {
            queued_bytes += queue[i].held_bytes;
            op = EBB_MAX(op, queue[i].queued);
            if (queued_bytes > least_bytes)
                op = EBB_MAX(op, 0);
            while (op < 0 ? most_bytes[op + ops] - total_bytes < queued_bytes
                          : most_bytes[op] < queued_bytes)
                op++;
            queue[i].queued = op;
        }
    }
}

/* The first op at which each copy out must be over, if the room that copies in leave is to hold. */
static void await_when_needed(ebb_copy_scheduler *t, int64_t total_bytes) {
    ebb_timed_copy *outs = t->queues[EBB_OUT], *ins = t->queues[EBB_IN];
    int32_t ops = op_count(t);
    uint32_t count = trip_count(t);
    int64_t *over_bytes = memset(t->sums_bytes, 0, (size_t)ops * sizeof *over_bytes);
    for (uint32_t i = 0; i < count; i++) {
        over_bytes[outs[i].queued] += outs[i].held_bytes;
        over_bytes[ins[i].awaited] -= ins[i].held_bytes;
        over_bytes[ins[i].queued < 0 ? ins[i].queued + ops : ins[i].queued] += ins[i].held_bytes;
        over_bytes[0] += ins[i].queued < 0 ? ins[i].held_bytes : 0;
    }
    for (int64_t op = 0, sum_bytes = 0; op < ops; op++) {
        sum_bytes += over_bytes[op];
        over_bytes[op] = sum_bytes - t->room_bytes[op];
    }
    int64_t gone_bytes = 0;
    for (int32_t i = 0, op = 0; i < (int32_t)count; gone_bytes += outs[i++].held_bytes) {
        const ebb_eviction *trip = &t->draft->trips.at[outs[i].trip];
        const ebb_timed_copy *in = &ins[t->places[EBB_IN][outs[i].trip]];
        int32_t last =
            outs[i].queued + (int32_t)(trip->to - trip->from) - (in->awaited - in->queued) - 1;
        op = EBB_MAX(op, outs[i].queued);
        while (op < last &&
               (op < ops ? over_bytes[op] : over_bytes[op - ops] + total_bytes) <= gone_bytes)
            op++;
        outs[i].awaited = EBB_MIN(op, last);
    }
    /* A copy is over before the one behind it, so it may as well be awaited by then. */
    for (int32_t lap = 0, latest = INT32_MAX; lap < 2; lap++, latest += ops)
        for (uint32_t i = count; i-- > 0 && (!lap || outs[i].awaited > latest);)
            latest = outs[i].awaited = EBB_MIN(outs[i].awaited, latest);
}

/* Notes when each copy of a queue must begin, if neither it nor one behind it is to be late. */
static void measure_urgency(ebb_copy_scheduler *t, ebb_direction way) {
    double due_ns = INFINITY;
    for (uint32_t i = trip_count(t); i-- > 0;) {
        ebb_timed_copy *copy = &t->queues[way][i];
        due_ns = EBB_MIN(due_ns, ebb_problem_op_start_ns(t->draft->idles, copy->awaited));
        copy->latest_ns = due_ns -= copy->duplex_ns;
    }
}

/* Puts a copy off until after each op that would wait for it, unless being late would then cost
 * more than that wait. Returns when its channel is free again, on a clock that stalls do not move.
 */
static double give_way(const ebb_eviction_problem *idles, ebb_direction way, ebb_timed_copy *copy,
                       double free_ns) {
    for (;;) {
        double end_ns =
            EBB_MAX(free_ns, ebb_problem_op_start_ns(idles, copy->queued)) + copy->duplex_ns;
        int32_t copier = ebb_problem_next_program_copy(idles, way, copy->queued);
        if (copier >= copy->awaited)
            return EBB_MIN(end_ns, ebb_problem_op_start_ns(idles, copy->awaited));
        double wait_ns = end_ns - ebb_problem_op_start_ns(idles, copier);
        double late_ns = ebb_problem_op_start_ns(idles, copier + 1) - copy->latest_ns;
        if (wait_ns <= 0 || wait_ns < EBB_MIN(late_ns, copy->duplex_ns) - 1)
            return EBB_MIN(end_ns, ebb_problem_op_start_ns(idles, copier));
        copy->queued = copier + 1;
    }
}

/* The first lap finds the backlog that the second begins with. The queue keeps its order, also
 * across the step's end. */
static void give_way_to_program(ebb_copy_scheduler *t, ebb_direction way) {
    const ebb_eviction_problem *idles = t->draft->idles;
    if (!idles->copiers[way])
        return;
    measure_urgency(t, way);
    ebb_timed_copy *queue = t->queues[way], *end = queue + trip_count(t);
    double free_ns = -INFINITY;
    int32_t op = queue->queued;
    for (int lap = 0; lap < 2 && (!lap || op > queue->queued ||
                                  free_ns > ebb_problem_op_start_ns(idles, queue->queued));
         lap++) {
        for (ebb_timed_copy *copy = queue; copy < end; op = copy++->queued) {
            copy->queued = EBB_MAX(copy->queued, op);
            free_ns = give_way(idles, way, copy, free_ns);
        }
        op -= op_count(t);
        free_ns -= ebb_problem_op_start_ns(idles, 0);
    }
    for (ebb_timed_copy *copy = queue; copy < end && copy->queued < op; copy++)
        copy->queued = op;
}

/* The queuing or the awaiting of one channel's copies, step after step. */
typedef struct {
    uint32_t place, step;
    int32_t op;
} cursor;

typedef struct {
    cursor cursors[4];  /* as between two ops: queue out, await out, queue in, await in */
    int32_t copiers[2]; /* by ebb_direction: the next op that will wait for all that is queued */
    double free_ns[2], stall_ns;
} run;

static int32_t op_of(const ebb_copy_scheduler *t, const cursor *c, int kind) {
    const ebb_timed_copy *copy = &t->queues[kind / 2][c->place];
    return (kind % 2 ? copy->awaited : copy->queued) + (int32_t)c->step * op_count(t);
}

static void act(ebb_copy_scheduler *t, run *r, int kind) {
    cursor *c = &r->cursors[kind];
    ebb_direction way = kind / 2;
    ebb_timed_copy *copy = &t->queues[way][c->place];
    double now_ns = ebb_problem_op_start_ns(t->draft->idles, c->op) + r->stall_ns;
    double *done_ns = &copy->done_ns[c->step % 4];
    if (kind % 2 == 0) {
        double begin_ns = EBB_MAX(now_ns, r->free_ns[way]);
        bool shares = r->free_ns[!way] > begin_ns;
        *done_ns = r->free_ns[way] = begin_ns + (shares ? copy->duplex_ns : copy->copy_ns);
        r->copiers[way] = ebb_problem_next_program_copy(t->draft->idles, way, c->op);
    } else if (*done_ns > now_ns) {
        r->stall_ns += *done_ns - now_ns;
        t->stalls.at[t->stalls.count++] = (ebb_stall){way, c->place, *done_ns - now_ns};
    }
    if (++c->place == trip_count(t)) {
        c->place = 0;
        c->step++;
    }
    c->op = op_of(t, c, kind);
}

static void copy_for_program(ebb_copy_scheduler *t, run *r, ebb_direction way) {
    double stall_ns =
        r->free_ns[way] - ebb_problem_op_start_ns(t->draft->idles, r->copiers[way]) - r->stall_ns;
    uint32_t next = r->cursors[2 * (size_t)way].place, last = (next ? next : trip_count(t)) - 1;
    r->copiers[way] = INT32_MAX;
    if (stall_ns <= 0)
        return;
    r->stall_ns += stall_ns;
    t->stalls.at[t->stalls.count++] = (ebb_stall){way, last, stall_ns};
}

static void run_until(ebb_copy_scheduler *t, run *r, int32_t end) {
    t->stalls.count = 0;
    for (;;) {
        const cursor *c = r->cursors;
        int out = c[1].op < c[0].op, in = 2 + (c[3].op < c[2].op);
        int kind = c[in].op < c[out].op ? in : out;
        ebb_direction way = r->copiers[EBB_IN] < r->copiers[EBB_OUT] ? EBB_IN : EBB_OUT;
        if (r->copiers[way] < EBB_MIN(c[kind].op, end))
            copy_for_program(t, r, way);
        else if (c[kind].op < end)
            act(t, r, kind);
        else
            return;
    }
}

/* The time by which each channel has finished, or the step has ended if that is later. */
static void read_clocks(const ebb_copy_scheduler *t, const run *r, int32_t op, double *clocks_ns) {
    double now_ns = ebb_problem_op_start_ns(t->draft->idles, op) + r->stall_ns;
    for (int way = EBB_OUT; way <= EBB_IN; way++)
        clocks_ns[way] =
            fmax(now_ns, r->free_ns[way]) - ebb_problem_op_start_ns(t->draft->idles, op);
}

static double simulate(ebb_copy_scheduler *t) {
    int32_t ops = op_count(t);
    run r = {.copiers = {INT32_MAX, INT32_MAX}};
    for (int kind = 0; kind < 4; kind++)
        r.cursors[kind].op = op_of(t, &r.cursors[kind], kind);
    bool crosses = r.cursors[2].op < 0 || t->queues[EBB_OUT][trip_count(t) - 1].awaited >= ops;
    run_until(t, &r, ops);
    const ebb_link *link = &t->draft->idles->link;
    t->exact =
        !crosses && !memcmp(link->bytes_per_s, link->duplex_bytes_per_s, sizeof link->bytes_per_s);
    if (!crosses)
        return r.stall_ns;
    double first_ns = r.stall_ns, before_ns[2], after_ns[2];
    read_clocks(t, &r, ops, before_ns);
    run_until(t, &r, 2 * ops);
    read_clocks(t, &r, 2 * ops, after_ns);
    return fmax(r.stall_ns - first_ns,
                fmax(after_ns[EBB_OUT] - before_ns[EBB_OUT], after_ns[EBB_IN] - before_ns[EBB_IN]));
}

double ebb_copy_scheduler_run(ebb_copy_scheduler *t, int64_t limit_bytes) {
    t->busy_ns = 0;
    t->exact = true;
    t->stalls.count = 0;
    if (!trip_count(t))
        return 0;
    line_up(t, EBB_OUT);
    int64_t total_bytes = line_up(t, EBB_IN);
    measure_room(t, limit_bytes);
    queue_just_in_time(t);
    queue_within_room(t, total_bytes);
    give_way_to_program(t, EBB_IN);
    await_when_needed(t, total_bytes);
    give_way_to_program(t, EBB_OUT);
    return simulate(t);
}

ebb_swaps ebb_copy_scheduler_swaps(const ebb_copy_scheduler *t) {
    ebb_swaps swaps = {0};
    for (uint32_t i = 0; i < trip_count(t); i++) {
        const ebb_eviction *trip = &t->draft->trips.at[i];
        const ebb_evictable_interval *gap = &t->draft->idles->gaps.at[trip->gap];
        const ebb_timed_copy *out = &t->queues[EBB_OUT][t->places[EBB_OUT][i]];
        const ebb_timed_copy *in = &t->queues[EBB_IN][t->places[EBB_IN][i]];
        uint32_t put_off = (uint32_t)(out->queued - fixed_op(t, trip, EBB_OUT));
        uint32_t from = trip->from + put_off + gap->shift, to = trip->to + gap->shift;
        if (t->draft->idles->cycle->blocks.at[gap->block].life == EBB_LIFE_PERSISTENT) {
            uint32_t laps = (from - 1) / (uint32_t)op_count(t) * (uint32_t)op_count(t);
            from -= laps;
            to -= laps;
        }
        EBB_PUSH(swaps, {gap->block, from - 1, from + (uint32_t)(out->awaited - out->queued),
                         to - (uint32_t)(in->awaited - in->queued) - 1, to});
    }
    ebb_swaps_sort(&swaps);
    return swaps;
}
