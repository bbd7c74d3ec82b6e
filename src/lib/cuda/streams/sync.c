#include "lib/cuda/streams/sync.h"

#include "base/numbers.h"

#include <sched.h>
#include <time.h>

/* How long the host waits for one mark behind a blocker. Giving up costs only speed. */
#define PATIENCE_NS INT64_C(250000000)
enum { QUICK_POLLS = 16, NAP_NS = 20000 };

bool ebb_order_open_lanes(ebb_order *o) {
    for (int way = EBB_OUT; way <= EBB_IN; way++) {
        if (!EBB_CU(cuStreamCreate, &o->lanes[way].stream, CU_STREAM_NON_BLOCKING))
            return false;
        ebb_timeline_add(&o->line, (ebb_stream_key){o->context, o->lanes[way].stream, 0}, true);
    }
    return true;
}

static uint32_t entry_of(const ebb_order *o, const ebb_stream *stream) {
    return (uint32_t)(stream - o->line.streams.at);
}

static bool is_lane(const ebb_order *o, const ebb_stream *stream) {
    return o->lanes[EBB_OUT].stream && entry_of(o, stream) < EBB_LANES;
}

static void set_due(ebb_order *o, ebb_lane *lane, CUevent event) {
    if (lane->due)
        EBB_PUSH(o->spare, lane->due);
    lane->due = event;
}

void ebb_order_close(ebb_order *o) {
    EBB_EACH (stream, o->line.streams)
        ebb_timeline_forget(&o->line, stream, is_lane(o, stream));
    for (int way = EBB_OUT; way <= EBB_IN; way++) {
        set_due(o, &o->lanes[way], NULL);
        if (o->lanes[way].stream)
            ebb_cu.cuStreamDestroy(o->lanes[way].stream);
        o->lanes[way].stream = NULL;
    }
    while (o->spare.count)
        ebb_cu.cuEventDestroy(o->spare.at[--o->spare.count]);
}

static bool is(const ebb_stream *stream, ebb_stream_key key) {
    return stream->key.handle == key.handle && stream->key.context == key.context &&
           stream->key.thread == key.thread;
}

uint32_t ebb_order_stream(ebb_order *o, ebb_stream_key key, bool guest) {
    uint32_t entry = o->line.busiest;
    if (entry >= o->line.streams.count || !is(ebb_order_at(o, entry), key))
        for (entry = 0; entry < o->line.streams.count && !is(ebb_order_at(o, entry), key);)
            entry++;
    if (entry == o->line.streams.count) {
        entry = ebb_timeline_add(&o->line, key, false);
        ebb_order_at(o, entry)->guest = guest;
    }
    ebb_stream *stream = ebb_order_at(o, entry);
    stream->guest &= guest;
    if (!stream->busy)
        ebb_timeline_suspect(&o->line, stream);
    return entry;
}

static void synchronize(CUcontext context) {
    ebb_visit visit = ebb_driver_enter(context);
    if (!EBB_CU(cuCtxSynchronize, ))
        ebb_driver_give_up("wait for the GPU");
    ebb_driver_leave(visit);
}

static bool is_launching(const ebb_order *o, const ebb_stream *stream) {
    return atomic_load(&o->line.launching[entry_of(o, stream) % EBB_STREAM_BITS]);
}

static void wait_for_launches(const ebb_order *o, const ebb_stream *stream) {
    while (is_launching(o, stream))
        sched_yield();
}

static void finish_mark(const ebb_stream *stream, const ebb_mark *mark) {
    if (!mark || !mark->recorded || !EBB_CU(cuEventSynchronize, mark->event))
        synchronize(stream->key.context);
}

static void finish_foreign(const ebb_order *o) {
    EBB_EACH (stream, o->line.streams)
        if (stream->key.context != o->context && (stream->busy || stream->marks.count))
            finish_mark(stream, stream->busy ? NULL : stream->marks.at[stream->marks.count - 1]);
}

void ebb_order_drain(ebb_order *o) {
    EBB_EACH (stream, o->line.streams)
        wait_for_launches(o, stream);
    synchronize(o->context);
    finish_foreign(o);
    ebb_timeline_pass_all(&o->line);
    for (int way = EBB_OUT; way <= EBB_IN; way++)
        set_due(o, &o->lanes[way], NULL);
}

static void pass_oldest(ebb_order *o, ebb_stream *stream) {
    finish_mark(stream, stream->marks.at[0]);
    ebb_timeline_pass(&o->line, stream);
}

static void nap(void) {
    nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
}

/* Returns whether the stream's oldest mark has ended. A query that fails is no reason to think that
 * the work is stuck, so then the host waits outright. */
static bool try_oldest(ebb_order *o, ebb_stream *stream) {
    ebb_mark *mark = stream->marks.at[0];
    int64_t until_ns = ebb_timeline_is_overdue(&o->line, mark) ? 0 : ebb_now_ns() + PATIENCE_NS;
    bool asking = mark->recorded && !ebb_timeline_is_behind(&o->line, NULL, &mark->behind);
    for (int polls = 1; asking && ebb_cu.cuEventQuery(mark->event) == CUDA_ERROR_NOT_READY;
         polls++) {
        if (polls < QUICK_POLLS)
            continue;
        if (ebb_now_ns() >= until_ns) {
            mark->overdue |= until_ns != 0;
            return false;
        }
        nap();
    }
    pass_oldest(o, stream);
    return true;
}

/* A call may stay in the driver for as long as its stream is behind a blocker. */
static bool stays_in_a_call(const ebb_order *o, const ebb_stream *stream) {
    int64_t until_ns = stream->stuck ? 0 : ebb_now_ns() + PATIENCE_NS;
    while (is_launching(o, stream) && ebb_now_ns() < until_ns)
        sched_yield();
    return is_launching(o, stream);
}

static void settle_stream(ebb_order *o, ebb_stream *stream) {
    do {
        stream->stuck = stays_in_a_call(o, stream);
        ebb_timeline_seal(&o->line, stream);
        while (stream->marks.count && try_oldest(o, stream))
            continue;
    } while (stream->stuck && ebb_timeline_is_behind(&o->line, NULL, &stream->behind));
    stream->stuck |= stream->marks.count > 0;
}

bool ebb_order_settle(ebb_order *o) {
    bool stuck = false;
    if (o->line.blocked)
        EBB_EACH (stream, o->line.streams) {
            settle_stream(o, stream);
            stuck |= stream->stuck;
        }
    if (!stuck)
        ebb_order_drain(o); /* for work that went round the interposer too */
    return !stuck;
}

bool ebb_order_is_stuck(const ebb_order *o, const ebb_uses *uses) {
    EBB_EACH (stream, o->line.streams)
        if (stream->stuck && ebb_uses_latest(uses, entry_of(o, stream)) > stream->ended_through)
            return true;
    return false;
}

void ebb_order_await_progress(ebb_order *o) {
    for (;; nap()) {
        ebb_stream *last = NULL;
        size_t count = 0;
        EBB_EACH (stream, o->line.streams) {
            if (!stream->stuck)
                continue;
            if (stream->marks.count ? try_oldest(o, stream) : !is_launching(o, stream))
                return;
            last = stream;
            count++;
        }
        if (count == 1 && last->marks.count)
            pass_oldest(o, last);
        if (count <= 1)
            return;
    }
}

void ebb_order_finish_copies(ebb_order *o) {
    for (int way = EBB_OUT; way <= EBB_IN; way++) {
        ebb_stream *lane = ebb_order_at(o, way);
        ebb_timeline_seal(&o->line, lane);
        while (lane->marks.count)
            pass_oldest(o, lane);
        lane->stuck = false;
    }
}

void ebb_order_see_in(ebb_order *o, ebb_stream_key key) {
    ebb_order_at(o, ebb_order_stream(o, key, true))->open_ops++;
}

/* Another thread's call on the same stream could land behind the mark, so the last one makes it. */
void ebb_order_see_off(ebb_order *o, ebb_stream_key key, bool marking) {
    ebb_stream *stream = ebb_order_at(o, ebb_order_stream(o, key, true));
    stream->open_ops -= stream->open_ops > 0;
    stream->busy = true;
    if (marking && stream->guest && !stream->open_ops)
        ebb_timeline_seal(&o->line, stream);
}

static void wait_for_event(ebb_order *o, const ebb_stream *waiter, CUevent event) {
    if (event && !EBB_CU(cuStreamWaitEvent, waiter->key.handle, event, 0))
        ebb_order_drain(o);
}

/* As far as `proxy` could: the waiter itself, or for a lane the stream that will wait for it. */
static void wait_for_stream(ebb_order *o, ebb_stream *waiter, const ebb_stream *proxy,
                            ebb_stream *stream) {
    const ebb_mark *mark = ebb_timeline_safe_mark(&o->line, proxy, stream);
    uint64_t *followed = &waiter->followed[entry_of(o, stream) % EBB_STREAM_BITS];
    if (!mark || mark->made_at == *followed)
        return;
    *followed = mark->made_at;
    ebb_timeline_follow(&o->line, waiter, &mark->behind);
    if (mark->recorded)
        wait_for_event(o, waiter, mark->event);
    else
        ebb_order_drain(o);
}

static bool has_ended(ebb_order *o, ebb_stream *retired, bool asking) {
    while (asking && retired->marks.count && ebb_timeline_poll(&o->line, retired))
        continue;
    return !retired->busy && !retired->marks.count && !retired->open_ops;
}

void ebb_order_retire(ebb_order *o, CUstream handle, bool marking) {
    bool recording_only = !o->lanes[EBB_OUT].stream;
    EBB_EACH (stream, o->line.streams) {
        if (stream->key.handle == handle) {
            if (marking)
                ebb_timeline_seal(&o->line, stream);
            stream->key.handle = NULL;
        }
        if (!stream->key.handle && (recording_only || has_ended(o, stream, marking)))
            ebb_timeline_forget(&o->line, stream, false);
    }
}

void ebb_order_forget_others(ebb_order *o, bool draining) {
    if (draining && !ebb_order_settle(o))
        finish_foreign(o);
    EBB_EACH (stream, o->line.streams)
        if (stream->key.context != o->context)
            ebb_timeline_forget(&o->line, stream, false);
}

void ebb_order_give(ebb_order *o, ebb_stream_set streams) {
    o->line.clock++;
    for (uint32_t entry = EBB_LANES; entry < o->line.streams.count; entry++) {
        ebb_stream *stream = ebb_order_at(o, entry);
        if (!(streams & ebb_stream_bit(entry)))
            continue;
        stream->gave_at = o->line.clock;
        if (!stream->busy) /* not all work passes the gate */
            ebb_timeline_suspect(&o->line, stream);
    }
}

static const ebb_blockers *ahead_of_due(const ebb_order *o, ebb_way way) {
    return ebb_timeline_ahead_of(ebb_order_at(o, way), o->lanes[way].due_queued_at);
}

static void wait_for_due(ebb_order *o, ebb_stream *waiter, ebb_way way) {
    const ebb_blockers *ahead = o->line.blocked ? ahead_of_due(o, way) : NULL;
    if (ahead)
        ebb_timeline_follow(&o->line, waiter, ahead);
    wait_for_event(o, waiter, o->lanes[way].due);
}

static void catch_up_with_lane(ebb_order *o, ebb_stream *stream, ebb_way way) {
    const ebb_blockers *ahead = o->line.blocked ? ahead_of_due(o, way) : NULL;
    if (!ahead || ebb_timeline_is_behind(&o->line, stream, ahead)) {
        wait_for_due(o, stream, way);
    } else {
        wait_for_stream(o, stream, stream, ebb_order_at(o, way));
        stream->lagging = true;
    }
}

/* Returns whether it stopped short of nothing. */
static bool catch_up_since(ebb_order *o, ebb_stream *stream, uint64_t since) {
    bool whole = true;
    stream->lagging = false;
    EBB_EACH (other, o->line.streams)
        if (other != stream && other->gave_at > since) {
            whole &= !(other->busy || other->marks.count) ||
                     ebb_timeline_is_behind(&o->line, stream, &other->behind);
            wait_for_stream(o, stream, stream, other);
        }
    for (int way = EBB_OUT; way <= EBB_IN; way++)
        if (o->lanes[way].due_at > since)
            catch_up_with_lane(o, stream, way);
    return whole && !stream->lagging;
}

/* A stream that stops short of a copy tries again before its next work. One that stops short of
 * another does so after a handover, or once the timeline has cleared caught_up_at because more is
 * in reach. Making a mark here can have that effect, by finding that a blocker has ended. */
void ebb_order_catch_up_now(ebb_order *o, ebb_stream *stream) {
    uint64_t since = stream->followed_all_at, now = o->line.clock;
    bool behind = o->lanes[EBB_OUT].due_at > since || o->lanes[EBB_IN].due_at > since;
    for (uint32_t entry = EBB_LANES; entry < o->line.streams.count; entry++)
        behind |= ebb_order_at(o, entry) != stream && ebb_order_at(o, entry)->gave_at > since;
    if (!behind) {
        stream->caught_up_at = stream->followed_all_at = now;
        return;
    }
    bool whole;
    ebb_visit visit = ebb_driver_enter(stream->key.context);
    do {
        stream->caught_up_at = now;
        whole = catch_up_since(o, stream, since);
    } while (!whole && !stream->caught_up_at);
    stream->followed_all_at = whole ? now : since;
    stream->caught_up_at = stream->lagging ? 0 : now;
    stream->busy = true; /* even after a drain */
    ebb_driver_leave(visit);
}

static bool is_out_of_reach(const ebb_order *o, const ebb_stream *waiter, const ebb_stream *stream,
                            uint64_t at) {
    const ebb_blockers *ahead = ebb_timeline_ahead_of(stream, at);
    return ahead && !ebb_timeline_is_behind(&o->line, waiter, ahead);
}

void ebb_order_follow_uses(ebb_order *o, ebb_stream *stream, const ebb_uses *uses,
                           ebb_stream_set streams) {
    EBB_EACH (other, o->line.streams) {
        uint64_t at = ebb_uses_latest(uses, entry_of(o, other));
        if (!(streams & ebb_stream_bit(entry_of(o, other))) ||
            !is_out_of_reach(o, stream, other, at))
            continue;
        ebb_timeline_follow(&o->line, stream, ebb_timeline_ahead_of(other, at));
        ebb_order_catch_up_now(o, stream);
    }
}

bool ebb_order_can_follow(ebb_order *o, const ebb_stream *waiter, const ebb_uses *uses) {
    ebb_stream_set used = 0;
    for (size_t i = 0; i < EBB_USE_GROUPS; i++)
        used |= uses->groups[i].streams;
    EBB_EACH (stream, o->line.streams) {
        if (stream == waiter || !(used & ebb_stream_bit(entry_of(o, stream))))
            continue;
        uint64_t at = ebb_uses_latest(uses, entry_of(o, stream));
        if (!is_out_of_reach(o, waiter, stream, at))
            continue;
        ebb_timeline_seal(&o->line, stream);
        while (is_out_of_reach(o, waiter, stream, at))
            if (!stream->marks.count || !try_oldest(o, stream))
                return false;
    }
    return true;
}

/* A copy in follows the copies out of its own bytes and of those that it overwrites. A copy out
 * follows the copies in whose host pages it takes over. */
void ebb_order_begin_copy(ebb_order *o, ebb_way way, const ebb_stream *waiter) {
    ebb_stream *lane = ebb_order_at(o, way);
    for (uint32_t entry = EBB_LANES; entry < o->line.streams.count; entry++)
        wait_for_stream(o, lane, waiter, ebb_order_at(o, entry));
    wait_for_due(o, lane, !way);
    lane->busy = true;
}

ebb_ticket ebb_order_end_copy(ebb_order *o, ebb_way way) {
    ebb_ticket ticket = {NULL, ++o->line.clock, way};
    if (o->spare.count)
        ticket.event = o->spare.at[--o->spare.count];
    else if (!EBB_CU(cuEventCreate, &ticket.event, CU_EVENT_DISABLE_TIMING))
        ticket.event = NULL;
    if (ticket.event && !EBB_CU(cuEventRecord, ticket.event, o->lanes[way].stream)) {
        EBB_PUSH(o->spare, ticket.event);
        ticket.event = NULL;
    }
    if (!ticket.event)
        ebb_order_drain(o);
    return ticket;
}

/* A lane is first in, first out, so its latest awaited copy stands for all before it. */
void ebb_order_await(ebb_order *o, ebb_ticket ticket) {
    ebb_lane *lane = &o->lanes[ticket.way];
    if (ticket.queued_at > lane->due_queued_at) {
        set_due(o, lane, ticket.event);
        lane->due_queued_at = ticket.queued_at;
        ebb_order_hand_over(o);
        lane->due_at = o->line.clock;
    } else if (ticket.event) {
        EBB_PUSH(o->spare, ticket.event);
    }
}
