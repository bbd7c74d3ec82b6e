#include "tool/evict/search/moves.h"

#include <math.h>

enum { MOST_SPARED = 16, MOST_EDITS = 256 }; /* in a move */

static uint32_t below(ebb_move_state *m, uint64_t bound) {
    return (uint32_t)((ebb_random(&m->random) >> 32) * bound >> 32);
}

/* In [0, bound), small numbers being likelier. */
static uint32_t few(ebb_move_state *m, uint32_t bound) {
    return (uint32_t)pow(bound + 1, ebb_random_unit(&m->random)) - 1;
}

void ebb_move_state_free(ebb_move_state *m) {
    free(m->hitches.at);
    free(m->edits.at);
    free(m->open.at);
}

static uint32_t gap_at(const ebb_copy_scheduler *table, ebb_direction way, size_t place) {
    const ebb_evictions *trips = &table->draft->trips;
    return trips->at[table->queues[way][place % trips->count].trip].gap;
}

/* The last copy in that is under way at an op. */
static uint32_t early_at(const ebb_copy_scheduler *table, int32_t op) {
    const ebb_timed_copy *ins = table->queues[EBB_IN];
    size_t low = 0, high = table->draft->trips.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ins[middle].queued <= op)
            low = middle + 1;
        else
            high = middle;
    }
    return low && ins[low - 1].awaited > op ? gap_at(table, EBB_IN, low - 1) : EBB_NONE;
}

void ebb_move_note_stalls(ebb_move_state *m, const ebb_copy_scheduler *table) {
    uint32_t ops = m->draft->idles->op_count, count = (uint32_t)m->draft->trips.count;
    double until_ns = 0;
    m->hitches.count = 0;
    EBB_EACH (stall, table->stalls) {
        const ebb_timed_copy *queue = table->queues[stall->way], *copy = &queue[stall->place];
        ebb_stall_cause hitch = {stall->way, .gap = gap_at(table, stall->way, stall->place),
                                 .until_ns = until_ns += stall->stall_ns};
        uint32_t ahead = stall->place - few(m, stall->place + 1);
        hitch.ahead = gap_at(table, stall->way, ahead);
        if (stall->way == EBB_OUT) {
            hitch.op = (uint32_t)copy->awaited % ops;
            hitch.rival = early_at(table, (int32_t)hitch.op);
        } else {
            hitch.op = (uint32_t)(queue[ahead].queued - 1 + 2 * (int32_t)ops) % ops;
            hitch.rival = gap_at(table, EBB_IN, ahead + count - 1);
        }
        EBB_PUSH(m->hitches, hitch);
    }
}

static void add(ebb_move_state *m, ebb_eviction trip) {
    ebb_solution_add(m->draft, trip);
    EBB_PUSH(m->edits, {trip, true});
}

static ebb_eviction drop(ebb_move_state *m, uint32_t gap) {
    ebb_eviction trip = ebb_solution_remove(m->draft, ebb_solution_find(m->draft, gap));
    EBB_PUSH(m->edits, {trip, false});
    return trip;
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
            ebb_solution_remove(m->draft, ebb_solution_find(m->draft, edit->trip.gap));
        else
            ebb_solution_add(m->draft, edit->trip);
    }
}

static const ebb_eviction *trip_in(const ebb_move_state *m, uint32_t gap) {
    return &m->draft->trips.at[ebb_solution_find(m->draft, gap)];
}

/* How well a gap would serve at an op, by one of several views. */
static double merit(const ebb_move_state *m, const ebb_evictable_interval *gap, uint32_t op,
                    uint32_t view) {
    const ebb_eviction_problem *idles = m->draft->idles;
    op = ebb_unwrap_op(idles, gap->from, op);
    double out_ns = ebb_problem_op_start_ns(idles, op) - ebb_problem_op_start_ns(idles, gap->from);
    double in_ns = ebb_problem_op_start_ns(idles, gap->to) - ebb_problem_op_start_ns(idles, op + 1);
    int64_t over_bytes = ebb_load_tree_peak(&m->draft->loads) - m->limit_bytes;
    switch (view) {
    case 0:
        return fmin(out_ns - gap->copy_ns[EBB_OUT], in_ns - gap->copy_ns[EBB_IN]);
    case 1:
        return out_ns + in_ns;
    case 2:
        return fmin(out_ns, in_ns) *
               (double)(gap->held_bytes - 2 * idles->paddings[gap->block].bytes) /
               gap->copy_ns[EBB_OUT];
    default:
        return -fabs((double)(gap->held_bytes - over_bytes));
    }
}

/* Adds a trip that is away at an op, the best of a few. Returns false if there is none. */
static bool add_across(ebb_move_state *m, uint32_t op, uint32_t barred) {
    const ebb_eviction_problem *idles = m->draft->idles;
    EBB_RESERVE(m->open, idles->gaps.count + 1);
    size_t count = 0;
    for (uint32_t i = 0; i < idles->gaps.count; i++) {
        const ebb_evictable_interval *gap = &idles->gaps.at[i];
        m->open.at[count] = i;
        count +=
            (ebb_unwrap_op(idles, gap->from, op) < gap->to) & !m->draft->taken[i] & (i != barred);
    }
    uint32_t best = EBB_NONE, view = below(m, 4);
    double best_merit = -INFINITY;
    for (uint32_t tries = 1U << below(m, 7); count && tries; tries--) {
        uint32_t gap = m->open.at[below(m, count)];
        double value = merit(m, &idles->gaps.at[gap], op, view);
        if (value > best_merit) {
            best = gap;
            best_merit = value;
        }
    }
    if (count)
        add(m, ebb_full_eviction(idles, best));
    return count;
}

static bool mend_without(ebb_move_state *m, uint32_t barred) {
    const ebb_load_tree *loads = &m->draft->loads;
    for (int64_t peak_bytes; (peak_bytes = ebb_load_tree_peak(loads)) > m->limit_bytes;)
        if (m->edits.count > MOST_EDITS ||
            !add_across(m, ebb_load_tree_first_above(loads, 0, loads->count, peak_bytes - 1),
                        barred))
            return false;
    return true;
}

bool ebb_move_repair(ebb_move_state *m) {
    begin_move(m);
    return mend_without(m, EBB_NONE);
}

static bool was_edited(const ebb_move_state *m, uint32_t gap) {
    EBB_EACH (edit, m->edits)
        if (edit->trip.gap == gap)
            return true;
    return false;
}

/* Drops some of the trips that the move has made needless. */
static void spare_some(ebb_move_state *m) {
    const ebb_evictions *trips = &m->draft->trips;
    for (uint32_t tries = below(m, MOST_SPARED); tries && trips->count > 1; tries--) {
        uint32_t index = below(m, trips->count), gap = trips->at[index].gap;
        if (!was_edited(m, gap) && ebb_solution_can_drop(m->draft, index, m->limit_bytes))
            drop(m, gap);
    }
}

/* Returns false if the trip would never be away. */
static bool reshape(ebb_move_state *m, ebb_eviction trip) {
    if (trip.from >= trip.to)
        return false;
    trip.hold = EBB_MIN(EBB_MAX(trip.hold, trip.from + 1), trip.to);
    drop(m, trip.gap);
    add(m, trip);
    return true;
}

/* Lets a copy out go behind the next few, or a copy in ahead of the last few. */
static bool requeue(ebb_move_state *m, uint32_t gap, ebb_direction way) {
    const ebb_evictable_interval *whole = &m->draft->idles->gaps.at[gap];
    ebb_eviction trip = *trip_in(m, gap);
    uint32_t ops = few(m, whole->to - whole->from);
    if (way == EBB_OUT)
        trip.from = whole->from + ops;
    else
        trip.to = whole->to - ops;
    return reshape(m, trip);
}

/* Puts a copy in just ahead of another in the queue. */
static bool overtake(ebb_move_state *m, uint32_t gap, uint32_t other) {
    uint32_t ops = m->draft->idles->op_count;
    ebb_eviction trip = *trip_in(m, gap);
    uint32_t lead = (trip.to + 2 * ops - trip_in(m, other)->to) % ops + 1;
    trip.to -= EBB_MIN(lead, trip.to);
    return reshape(m, trip);
}

static bool hold_past(ebb_move_state *m, uint32_t gap, uint32_t op) {
    ebb_eviction trip = *trip_in(m, gap);
    trip.hold = ebb_unwrap_op(m->draft->idles, trip.from, op) + 1 + few(m, 4);
    return reshape(m, trip);
}

/* A trip that makes room for a late copy in is no help if its own return holds that up. */
static bool make_room(ebb_move_state *m, const ebb_stall_cause *hitch) {
    if (!add_across(m, hitch->op, EBB_NONE))
        return false;
    uint32_t added = m->edits.at[m->edits.count - 1].trip.gap;
    return hitch->way == EBB_OUT || below(m, 2) || overtake(m, hitch->ahead, added);
}

/* A block that is swapped anyway meets fewer others with each further trip, which eases placing
 * even where the load has no need of it. Takes the longest of a few such gaps. */
static bool add_again(ebb_move_state *m) {
    enum { TRIES = 64 };
    const ebb_eviction_problem *idles = m->draft->idles;
    uint32_t best = EBB_NONE, best_ops = 0;
    for (int i = 0; i < TRIES; i++) {
        uint32_t index = below(m, idles->gaps.count);
        const ebb_evictable_interval *gap = &idles->gaps.at[index];
        if (!m->draft->taken[index] && m->draft->block_trips[gap->block] &&
            gap->to - gap->from > best_ops) {
            best = index;
            best_ops = gap->to - gap->from;
        }
    }
    if (best_ops)
        add(m, ebb_full_eviction(idles, best));
    return best_ops;
}

static const ebb_stall_cause *pick_hitch(ebb_move_state *m) {
    const ebb_stall_cause *hitch = m->hitches.at;
    double at_ns = ebb_random_unit(&m->random) * hitch[m->hitches.count - 1].until_ns;
    while (hitch->until_ns < at_ns)
        hitch++;
    return hitch;
}

/* Mostly at a stall, and else anywhere. In sixteenths: 7 drop a trip, 4 add one, and the rest move
 * one in its queue. */
static bool change(ebb_move_state *m, uint32_t *barred) {
    const ebb_evictions *trips = &m->draft->trips;
    const ebb_eviction *any = &trips->at[below(m, trips->count)];
    ebb_stall_cause hitch = {
        below(m, 2), (any->from + below(m, any->to - any->from)) % m->draft->idles->op_count,
        any->gap,    any->gap,
        EBB_NONE,    0};
    if (m->hitches.count && below(m, 3))
        hitch = *pick_hitch(m);
    uint32_t gap = below(m, 4) ? hitch.ahead : hitch.gap, kind = below(m, 16);
    if (kind < 7) {
        drop(m, *barred = gap);
        return true;
    }
    if (kind < 11)
        return make_room(m, &hitch);
    if (kind < 12)
        return reshape(m, ebb_full_eviction(m->draft->idles, gap));
    if (kind < 14 || hitch.rival == EBB_NONE)
        return requeue(m, gap, hitch.way);
    return hitch.way == EBB_OUT ? hold_past(m, hitch.rival, hitch.op)
                                : overtake(m, hitch.ahead, hitch.rival);
}

bool ebb_move_limit(ebb_move_state *m, int64_t limit_bytes) {
    begin_move(m);
    m->limit_bytes = limit_bytes;
    if (limit_bytes > m->limit_before_bytes)
        spare_some(m);
    return mend_without(m, EBB_NONE);
}

bool ebb_move_random(ebb_move_state *m) {
    uint32_t barred = EBB_NONE;
    begin_move(m);
    bool changed = (below(m, 4) == 0 && add_again(m)) || change(m, &barred);
    if (!changed || !mend_without(m, barred))
        return false;
    spare_some(m);
    return m->draft->trips.count;
}
