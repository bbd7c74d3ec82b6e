#include "tool/evict/search/moves.h"

#include "base/binary_search.h"

#include <math.h>

enum { MAX_DROP_TRIES = 16, MAX_EDITS = 256 }; /* per move */

static uint32_t random_below(ebb_move_state *m, uint64_t bound) {
    return (uint32_t)((ebb_random(&m->random) >> 32) * bound >> 32);
}

/* Log-uniform in [0, bound). */
static uint32_t random_small(ebb_move_state *m, uint32_t bound) {
    return (uint32_t)pow(bound + 1, ebb_random_unit(&m->random)) - 1;
}

void ebb_move_state_free(ebb_move_state *m) {
    free(m->causes.at);
    free(m->edits.at);
    free(m->open.at);
}

static uint32_t interval_at(const ebb_copy_scheduler *scheduler, ebb_direction direction,
                            size_t place) {
    const ebb_evictions *evictions = &scheduler->solution->evictions;
    return evictions->at[scheduler->queues[direction][place % evictions->count].eviction].interval;
}

/* The last copy in that is under way at an op. */
static uint32_t copy_in_running_at(const ebb_copy_scheduler *scheduler, int32_t op) {
    const ebb_timed_copy *ins = scheduler->queues[EBB_IN];
    size_t low = EBB_PARTITION_POINT(i, scheduler->solution->evictions.count, ins[i].queued <= op);
    return low && ins[low - 1].awaited > op ? interval_at(scheduler, EBB_IN, low - 1) : EBB_NONE;
}

void ebb_move_note_stalls(ebb_move_state *m, const ebb_copy_scheduler *scheduler) {
    uint32_t ops = m->solution->problem->op_count, count = (uint32_t)m->solution->evictions.count;
    double cumulative_ns = 0;
    m->causes.count = 0;
    EBB_EACH (stall, scheduler->stalls) {
        const ebb_timed_copy *queue = scheduler->queues[stall->direction],
                             *copy = &queue[stall->place];
        ebb_stall_cause cause = {stall->direction,
                                 .interval = interval_at(scheduler, stall->direction, stall->place),
                                 .cumulative_ns = cumulative_ns += stall->stall_ns};
        uint32_t ahead = stall->place - random_small(m, stall->place + 1);
        cause.ahead = interval_at(scheduler, stall->direction, ahead);
        if (stall->direction == EBB_OUT) {
            cause.op = (uint32_t)copy->awaited % ops;
            cause.competitor = copy_in_running_at(scheduler, (int32_t)cause.op);
        } else {
            cause.op = (uint32_t)(queue[ahead].queued - 1 + 2 * (int32_t)ops) % ops;
            cause.competitor = interval_at(scheduler, EBB_IN, ahead + count - 1);
        }
        EBB_PUSH(m->causes, cause);
    }
}

static void add(ebb_move_state *m, ebb_eviction eviction) {
    ebb_solution_add(m->solution, eviction);
    EBB_PUSH(m->edits, {eviction, true});
}

static ebb_eviction drop(ebb_move_state *m, uint32_t interval) {
    ebb_eviction eviction =
        ebb_solution_remove(m->solution, ebb_solution_find(m->solution, interval));
    EBB_PUSH(m->edits, {eviction, false});
    return eviction;
}

static void begin_move(ebb_move_state *m) {
    m->edits.count = 0;
    m->limit_before_bytes = m->limit_bytes;
}

void ebb_move_undo(ebb_move_state *m) {
    m->limit_bytes = m->limit_before_bytes;
    while (m->edits.count) {
        const ebb_edit *edit = &m->edits.at[--m->edits.count];
        if (edit->added)
            ebb_solution_remove(m->solution,
                                ebb_solution_find(m->solution, edit->eviction.interval));
        else
            ebb_solution_add(m->solution, edit->eviction);
    }
}

static const ebb_eviction *eviction_of(const ebb_move_state *m, uint32_t interval) {
    return &m->solution->evictions.at[ebb_solution_find(m->solution, interval)];
}

/* How good an interval is to evict at an op, by one of several rules. */
static double priority(const ebb_move_state *m, const ebb_evictable_interval *interval, uint32_t op,
                       uint32_t rule) {
    const ebb_eviction_problem *problem = m->solution->problem;
    op = ebb_unwrap_op(problem, interval->from, op);
    double out_ns =
        ebb_problem_op_start_ns(problem, op) - ebb_problem_op_start_ns(problem, interval->from);
    double in_ns =
        ebb_problem_op_start_ns(problem, interval->to) - ebb_problem_op_start_ns(problem, op + 1);
    int64_t over_bytes = ebb_load_tree_peak(&m->solution->loads) - m->limit_bytes;
    switch (rule) {
    case 0: /* most slack for its tighter copy */
        return fmin(out_ns - interval->copy_ns[EBB_OUT], in_ns - interval->copy_ns[EBB_IN]);
    case 1: /* longest */
        return out_ns + in_ns;
    case 2: /* most byte-time saved per unit of copying */
        return fmin(out_ns, in_ns) * (double)interval->useful_bytes /
               (interval->copy_ns[EBB_OUT] + interval->overhead_ns);
    default: /* closest in size to the excess load */
        return -fabs((double)(interval->padded_bytes - over_bytes));
    }
}

/* Adds an eviction that spans an op, the best of a random sample. Returns false if there is
 * none. */
static bool add_across(ebb_move_state *m, uint32_t op, uint32_t excluded) {
    const ebb_eviction_problem *problem = m->solution->problem;
    EBB_RESERVE(m->open, problem->intervals.count + 1);
    size_t count = 0;
    for (uint32_t i = 0; i < problem->intervals.count; i++) {
        const ebb_evictable_interval *interval = &problem->intervals.at[i];
        m->open.at[count] = i;
        count += (ebb_unwrap_op(problem, interval->from, op) < interval->to) &
                 !m->solution->chosen[i] & (i != excluded);
    }
    uint32_t best = EBB_NONE, rule = random_below(m, 4);
    double best_priority = -INFINITY;
    for (uint32_t tries = 1U << random_below(m, 7); count && tries; tries--) {
        uint32_t interval = m->open.at[random_below(m, count)];
        double value = priority(m, &problem->intervals.at[interval], op, rule);
        if (value > best_priority) {
            best = interval;
            best_priority = value;
        }
    }
    if (count)
        add(m, ebb_full_eviction(problem, best));
    return count;
}

static bool repair_without(ebb_move_state *m, uint32_t excluded) {
    const ebb_load_tree *loads = &m->solution->loads;
    for (int64_t peak_bytes; (peak_bytes = ebb_load_tree_peak(loads)) > m->limit_bytes;)
        if (m->edits.count > MAX_EDITS ||
            !add_across(m, ebb_load_tree_first_above(loads, 0, loads->count, peak_bytes - 1),
                        excluded))
            return false;
    return true;
}

bool ebb_move_repair(ebb_move_state *m) {
    begin_move(m);
    return repair_without(m, EBB_NONE);
}

static bool was_edited(const ebb_move_state *m, uint32_t interval) {
    EBB_EACH (edit, m->edits)
        if (edit->eviction.interval == interval)
            return true;
    return false;
}

/* Drops some of the evictions that the move has made unnecessary. */
static void drop_unneeded(ebb_move_state *m) {
    const ebb_evictions *evictions = &m->solution->evictions;
    for (uint32_t tries = random_below(m, MAX_DROP_TRIES); tries && evictions->count > 1; tries--) {
        uint32_t index = random_below(m, evictions->count),
                 interval = evictions->at[index].interval;
        if (!was_edited(m, interval) && ebb_solution_can_drop(m->solution, index, m->limit_bytes))
            drop(m, interval);
    }
}

/* Replaces the eviction in the same interval. Returns false if the new one is empty. */
static bool replace(ebb_move_state *m, ebb_eviction eviction) {
    if (eviction.from >= eviction.to)
        return false;
    eviction.earliest_in = EBB_MIN(EBB_MAX(eviction.earliest_in, eviction.from + 1), eviction.to);
    drop(m, eviction.interval);
    add(m, eviction);
    return true;
}

/* Moves a copy out a little later in its queue, or a copy in a little earlier. */
static bool requeue(ebb_move_state *m, uint32_t interval, ebb_direction direction) {
    const ebb_evictable_interval *whole = &m->solution->problem->intervals.at[interval];
    ebb_eviction eviction = *eviction_of(m, interval);
    uint32_t ops = random_small(m, whole->to - whole->from);
    if (direction == EBB_OUT)
        eviction.from = whole->from + ops;
    else
        eviction.to = whole->to - ops;
    return replace(m, eviction);
}

/* Puts a copy in just ahead of another in the queue. */
static bool move_ahead_of(ebb_move_state *m, uint32_t interval, uint32_t other) {
    uint32_t ops = m->solution->problem->op_count;
    ebb_eviction eviction = *eviction_of(m, interval);
    uint32_t lead = (eviction.to + 2 * ops - eviction_of(m, other)->to) % ops + 1;
    eviction.to -= EBB_MIN(lead, eviction.to);
    return replace(m, eviction);
}

static bool delay_copy_in_past(ebb_move_state *m, uint32_t interval, uint32_t op) {
    ebb_eviction eviction = *eviction_of(m, interval);
    eviction.earliest_in =
        ebb_unwrap_op(m->solution->problem, eviction.from, op) + 1 + random_small(m, 4);
    return replace(m, eviction);
}

/* An eviction that makes room for a late copy in does not help if its own copy in then delays that
 * one, so the two are sometimes reordered. */
static bool make_room(ebb_move_state *m, const ebb_stall_cause *cause) {
    if (!add_across(m, cause->op, EBB_NONE))
        return false;
    uint32_t added = m->edits.at[m->edits.count - 1].eviction.interval;
    return cause->direction == EBB_OUT || random_below(m, 2) ||
           move_ahead_of(m, cause->ahead, added);
}

/* Evicting an already swapped block again makes it overlap fewer others, which helps placement even
 * where the load does not need it. Takes the longest of a random sample of such intervals. */
static bool evict_same_block_again(ebb_move_state *m) {
    enum { TRIES = 64 };
    const ebb_eviction_problem *problem = m->solution->problem;
    uint32_t best = EBB_NONE, best_ops = 0;
    for (int i = 0; i < TRIES; i++) {
        uint32_t index = random_below(m, problem->intervals.count);
        const ebb_evictable_interval *interval = &problem->intervals.at[index];
        if (!m->solution->chosen[index] && m->solution->block_evictions[interval->block] &&
            interval->to - interval->from > best_ops) {
            best = index;
            best_ops = interval->to - interval->from;
        }
    }
    if (best_ops)
        add(m, ebb_full_eviction(problem, best));
    return best_ops;
}

static const ebb_stall_cause *pick_stall(ebb_move_state *m) {
    const ebb_stall_cause *cause = m->causes.at;
    double at_ns = ebb_random_unit(&m->random) * cause[m->causes.count - 1].cumulative_ns;
    while (cause->cumulative_ns < at_ns)
        cause++;
    return cause;
}

/* Usually aimed at a stall, otherwise at any eviction. Out of 16 moves, 7 drop an eviction, 4 add
 * one, and 5 move one in its queue. */
static bool random_change(ebb_move_state *m, uint32_t *excluded) {
    const ebb_evictions *evictions = &m->solution->evictions;
    const ebb_eviction *any = &evictions->at[random_below(m, evictions->count)];
    ebb_stall_cause cause = {random_below(m, 2),
                             (any->from + random_below(m, any->to - any->from)) %
                                 m->solution->problem->op_count,
                             any->interval,
                             any->interval,
                             EBB_NONE,
                             0};
    if (m->causes.count && random_below(m, 3))
        cause = *pick_stall(m);
    uint32_t interval = random_below(m, 4) ? cause.ahead : cause.interval,
             kind = random_below(m, 16);
    if (kind < 7) {
        drop(m, *excluded = interval);
        return true;
    }
    if (kind < 11)
        return make_room(m, &cause);
    if (kind < 12)
        return replace(m, ebb_full_eviction(m->solution->problem, interval));
    if (kind < 14 || cause.competitor == EBB_NONE)
        return requeue(m, interval, cause.direction);
    return cause.direction == EBB_OUT ? delay_copy_in_past(m, cause.competitor, cause.op)
                                      : move_ahead_of(m, cause.ahead, cause.competitor);
}

bool ebb_move_limit(ebb_move_state *m, int64_t limit_bytes) {
    begin_move(m);
    m->limit_bytes = limit_bytes;
    if (limit_bytes > m->limit_before_bytes)
        drop_unneeded(m);
    return repair_without(m, EBB_NONE);
}

bool ebb_move_random(ebb_move_state *m) {
    uint32_t excluded = EBB_NONE;
    begin_move(m);
    bool changed =
        (random_below(m, 4) == 0 && evict_same_block_again(m)) || random_change(m, &excluded);
    if (!changed || !repair_without(m, excluded))
        return false;
    drop_unneeded(m);
    return m->solution->evictions.count;
}
