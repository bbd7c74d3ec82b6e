#include "lib/cuda/streams/sync.h"

#include "base/numbers.h"

#include <sched.h>
#include <time.h>

/* How long the host waits for one mark behind a blocker. Giving up costs only speed. */
#define PATIENCE_NS INT64_C(250000000)
enum { QUICK_POLLS = 16, NAP_NS = 20000 };

bool ebb_sync_open_copy_streams(ebb_stream_sync *o) {
    for (int way = EBB_OUT; way <= EBB_IN; way++) {
        if (!EBB_CU(cuStreamCreate, &o->copy_streams[way].stream, CU_STREAM_NON_BLOCKING))
            return false;
        ebb_tracker_add(&o->tracker, (ebb_stream_key){o->context, o->copy_streams[way].stream, 0},
                        true);
    }
    return true;
}

static uint32_t entry_of(const ebb_stream_sync *o, const ebb_stream_state *stream) {
    return (uint32_t)(stream - o->tracker.streams.at);
}

static bool is_lane(const ebb_stream_sync *o, const ebb_stream_state *stream) {
    return o->copy_streams[EBB_OUT].stream && entry_of(o, stream) < EBB_COPY_STREAMS;
}

static void set_due(ebb_stream_sync *o, ebb_copy_stream *lane, CUevent event) {
    if (lane->awaited)
        EBB_PUSH(o->spare_events, lane->awaited);
    lane->awaited = event;
}

void ebb_sync_close(ebb_stream_sync *o) {
    EBB_EACH (stream, o->tracker.streams)
        ebb_tracker_remove(&o->tracker, stream, is_lane(o, stream));
    for (int way = EBB_OUT; way <= EBB_IN; way++) {
        set_due(o, &o->copy_streams[way], NULL);
        if (o->copy_streams[way].stream)
            ebb_cu.cuStreamDestroy(o->copy_streams[way].stream);
        o->copy_streams[way].stream = NULL;
    }
    while (o->spare_events.count)
        ebb_cu.cuEventDestroy(o->spare_events.at[--o->spare_events.count]);
}

static bool is(const ebb_stream_state *stream, ebb_stream_key key) {
    return stream->key.handle == key.handle && stream->key.context == key.context &&
           stream->key.thread == key.thread;
}

uint32_t ebb_sync_entry_for(ebb_stream_sync *o, ebb_stream_key key, bool guest) {
    uint32_t entry = o->tracker.busiest;
    if (entry >= o->tracker.streams.count || !is(ebb_sync_stream_at(o, entry), key))
        for (entry = 0; entry < o->tracker.streams.count && !is(ebb_sync_stream_at(o, entry), key);)
            entry++;
    if (entry == o->tracker.streams.count) {
        entry = ebb_tracker_add(&o->tracker, key, false);
        ebb_sync_stream_at(o, entry)->is_peer = guest;
    }
    ebb_stream_state *stream = ebb_sync_stream_at(o, entry);
    stream->is_peer &= guest;
    if (!stream->has_unfenced_work)
        ebb_tracker_assume_work(&o->tracker, stream);
    return entry;
}

static void synchronize(CUcontext context) {
    ebb_context_guard visit = ebb_driver_enter(context);
    if (!EBB_CU(cuCtxSynchronize, ))
        ebb_driver_abort("wait for the GPU");
    ebb_driver_leave(visit);
}

static bool is_launching(const ebb_stream_sync *o, const ebb_stream_state *stream) {
    return atomic_load(&o->tracker.launches_in_progress[entry_of(o, stream) % EBB_STREAM_BITS]);
}

static void wait_for_launches(const ebb_stream_sync *o, const ebb_stream_state *stream) {
    while (is_launching(o, stream))
        sched_yield();
}

static void finish_mark(const ebb_stream_state *stream, const ebb_fence *mark) {
    if (!mark || !mark->recorded || !EBB_CU(cuEventSynchronize, mark->event))
        synchronize(stream->key.context);
}

static void finish_foreign(const ebb_stream_sync *o) {
    EBB_EACH (stream, o->tracker.streams)
        if (stream->key.context != o->context &&
            (stream->has_unfenced_work || stream->fences.count))
            finish_mark(stream, stream->has_unfenced_work
                                    ? NULL
                                    : stream->fences.at[stream->fences.count - 1]);
}

void ebb_sync_drain(ebb_stream_sync *o) {
    EBB_EACH (stream, o->tracker.streams)
        wait_for_launches(o, stream);
    synchronize(o->context);
    finish_foreign(o);
    ebb_tracker_complete_all(&o->tracker);
    for (int way = EBB_OUT; way <= EBB_IN; way++)
        set_due(o, &o->copy_streams[way], NULL);
}

static void pass_oldest(ebb_stream_sync *o, ebb_stream_state *stream) {
    finish_mark(stream, stream->fences.at[0]);
    ebb_tracker_complete_oldest(&o->tracker, stream);
}

static void nap(void) {
    nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
}

/* Returns whether the stream's oldest mark has ended. A query that fails is no reason to think that
 * the work is stuck, so then the host waits outright. */
static bool try_oldest(ebb_stream_sync *o, ebb_stream_state *stream) {
    ebb_fence *mark = stream->fences.at[0];
    int64_t until_ns =
        ebb_tracker_has_timed_out(&o->tracker, mark) ? 0 : ebb_now_ns() + PATIENCE_NS;
    bool asking = mark->recorded && !ebb_tracker_has_deps(&o->tracker, NULL, &mark->deps);
    for (int polls = 1; asking && ebb_cu.cuEventQuery(mark->event) == CUDA_ERROR_NOT_READY;
         polls++) {
        if (polls < QUICK_POLLS)
            continue;
        if (ebb_now_ns() >= until_ns) {
            mark->timed_out |= until_ns != 0;
            return false;
        }
        nap();
    }
    pass_oldest(o, stream);
    return true;
}

/* A call may stay in the driver for as long as its stream is behind a blocker. */
static bool stays_in_a_call(const ebb_stream_sync *o, const ebb_stream_state *stream) {
    int64_t until_ns = stream->blocked ? 0 : ebb_now_ns() + PATIENCE_NS;
    while (is_launching(o, stream) && ebb_now_ns() < until_ns)
        sched_yield();
    return is_launching(o, stream);
}

static void settle_stream(ebb_stream_sync *o, ebb_stream_state *stream) {
    do {
        stream->blocked = stays_in_a_call(o, stream);
        ebb_tracker_fence_all_work(&o->tracker, stream);
        while (stream->fences.count && try_oldest(o, stream))
            continue;
    } while (stream->blocked && ebb_tracker_has_deps(&o->tracker, NULL, &stream->deps));
    stream->blocked |= stream->fences.count > 0;
}

bool ebb_sync_try_drain(ebb_stream_sync *o) {
    bool stuck = false;
    if (o->tracker.has_pending_deps)
        EBB_EACH (stream, o->tracker.streams) {
            settle_stream(o, stream);
            stuck |= stream->blocked;
        }
    if (!stuck)
        ebb_sync_drain(o); /* for work that went round the interposer too */
    return !stuck;
}

bool ebb_sync_is_blocked(const ebb_stream_sync *o, const ebb_use_times *uses) {
    EBB_EACH (stream, o->tracker.streams)
        if (stream->blocked &&
            ebb_use_times_latest(uses, entry_of(o, stream)) > stream->completed_through)
            return true;
    return false;
}

void ebb_sync_await_progress(ebb_stream_sync *o) {
    for (;; nap()) {
        ebb_stream_state *last = NULL;
        size_t count = 0;
        EBB_EACH (stream, o->tracker.streams) {
            if (!stream->blocked)
                continue;
            if (stream->fences.count ? try_oldest(o, stream) : !is_launching(o, stream))
                return;
            last = stream;
            count++;
        }
        if (count == 1 && last->fences.count)
            pass_oldest(o, last);
        if (count <= 1)
            return;
    }
}

void ebb_sync_finish_copies(ebb_stream_sync *o) {
    for (int way = EBB_OUT; way <= EBB_IN; way++) {
        ebb_stream_state *lane = ebb_sync_stream_at(o, way);
        ebb_tracker_fence_all_work(&o->tracker, lane);
        while (lane->fences.count)
            pass_oldest(o, lane);
        lane->blocked = false;
    }
}

void ebb_sync_peer_work_begin(ebb_stream_sync *o, ebb_stream_key key) {
    ebb_sync_stream_at(o, ebb_sync_entry_for(o, key, true))->open_ops++;
}

/* Another thread's call on the same stream could land behind the mark, so the last one makes it. */
void ebb_sync_peer_work_end(ebb_stream_sync *o, ebb_stream_key key, bool marking) {
    ebb_stream_state *stream = ebb_sync_stream_at(o, ebb_sync_entry_for(o, key, true));
    stream->open_ops -= stream->open_ops > 0;
    stream->has_unfenced_work = true;
    if (marking && stream->is_peer && !stream->open_ops)
        ebb_tracker_fence_all_work(&o->tracker, stream);
}

static void wait_for_event(ebb_stream_sync *o, const ebb_stream_state *waiter, CUevent event) {
    if (event && !EBB_CU(cuStreamWaitEvent, waiter->key.handle, event, 0))
        ebb_sync_drain(o);
}

/* As far as `proxy` could: the waiter itself, or for a lane the stream that will wait for it. */
static void wait_for_stream(ebb_stream_sync *o, ebb_stream_state *waiter,
                            const ebb_stream_state *proxy, ebb_stream_state *stream) {
    const ebb_fence *mark = ebb_tracker_safe_fence(&o->tracker, proxy, stream);
    uint64_t *followed = &waiter->awaited_fences[entry_of(o, stream) % EBB_STREAM_BITS];
    if (!mark || mark->recorded_at == *followed)
        return;
    *followed = mark->recorded_at;
    ebb_tracker_inherit_deps(&o->tracker, waiter, &mark->deps);
    if (mark->recorded)
        wait_for_event(o, waiter, mark->event);
    else
        ebb_sync_drain(o);
}

static bool has_ended(ebb_stream_sync *o, ebb_stream_state *retired, bool asking) {
    while (asking && retired->fences.count && ebb_tracker_poll(&o->tracker, retired))
        continue;
    return !retired->has_unfenced_work && !retired->fences.count && !retired->open_ops;
}

void ebb_sync_stream_destroyed(ebb_stream_sync *o, CUstream handle, bool marking) {
    bool recording_only = !o->copy_streams[EBB_OUT].stream;
    EBB_EACH (stream, o->tracker.streams) {
        if (stream->key.handle == handle) {
            if (marking)
                ebb_tracker_fence_all_work(&o->tracker, stream);
            stream->key.handle = NULL;
        }
        if (!stream->key.handle && (recording_only || has_ended(o, stream, marking)))
            ebb_tracker_remove(&o->tracker, stream, false);
    }
}

void ebb_sync_drop_other_contexts(ebb_stream_sync *o, bool draining) {
    if (draining && !ebb_sync_try_drain(o))
        finish_foreign(o);
    EBB_EACH (stream, o->tracker.streams)
        if (stream->key.context != o->context)
            ebb_tracker_remove(&o->tracker, stream, false);
}

void ebb_sync_note_free(ebb_stream_sync *o, ebb_stream_set streams) {
    o->tracker.clock++;
    for (uint32_t entry = EBB_COPY_STREAMS; entry < o->tracker.streams.count; entry++) {
        ebb_stream_state *stream = ebb_sync_stream_at(o, entry);
        if (!(streams & ebb_stream_bit(entry)))
            continue;
        stream->freed_at = o->tracker.clock;
        if (!stream->has_unfenced_work) /* not all work passes the gate */
            ebb_tracker_assume_work(&o->tracker, stream);
    }
}

static const ebb_host_deps *ahead_of_due(const ebb_stream_sync *o, ebb_direction way) {
    return ebb_tracker_deps_of_use(ebb_sync_stream_at(o, way),
                                   o->copy_streams[way].awaited_queued_at);
}

static void wait_for_due(ebb_stream_sync *o, ebb_stream_state *waiter, ebb_direction way) {
    const ebb_host_deps *ahead = o->tracker.has_pending_deps ? ahead_of_due(o, way) : NULL;
    if (ahead)
        ebb_tracker_inherit_deps(&o->tracker, waiter, ahead);
    wait_for_event(o, waiter, o->copy_streams[way].awaited);
}

static void catch_up_with_lane(ebb_stream_sync *o, ebb_stream_state *stream, ebb_direction way) {
    const ebb_host_deps *ahead = o->tracker.has_pending_deps ? ahead_of_due(o, way) : NULL;
    if (!ahead || ebb_tracker_has_deps(&o->tracker, stream, ahead)) {
        wait_for_due(o, stream, way);
    } else {
        wait_for_stream(o, stream, stream, ebb_sync_stream_at(o, way));
        stream->skipped_copy_waits = true;
    }
}

/* Returns whether it stopped short of nothing. */
static bool catch_up_since(ebb_stream_sync *o, ebb_stream_state *stream, uint64_t since) {
    bool whole = true;
    stream->skipped_copy_waits = false;
    EBB_EACH (other, o->tracker.streams)
        if (other != stream && other->freed_at > since) {
            whole &= !(other->has_unfenced_work || other->fences.count) ||
                     ebb_tracker_has_deps(&o->tracker, stream, &other->deps);
            wait_for_stream(o, stream, stream, other);
        }
    for (int way = EBB_OUT; way <= EBB_IN; way++)
        if (o->copy_streams[way].awaited_at > since)
            catch_up_with_lane(o, stream, way);
    return whole && !stream->skipped_copy_waits;
}

/* A stream that stops short of a copy tries again before its next work. One that stops short of
 * another does so after a handover, or once the timeline has cleared caught_up_at because more is
 * in reach. Making a mark here can have that effect, by finding that a blocker has ended. */
void ebb_sync_update_waits_now(ebb_stream_sync *o, ebb_stream_state *stream) {
    uint64_t since = stream->waits_complete_at, now = o->tracker.clock;
    bool behind =
        o->copy_streams[EBB_OUT].awaited_at > since || o->copy_streams[EBB_IN].awaited_at > since;
    for (uint32_t entry = EBB_COPY_STREAMS; entry < o->tracker.streams.count; entry++)
        behind |= ebb_sync_stream_at(o, entry) != stream &&
                  ebb_sync_stream_at(o, entry)->freed_at > since;
    if (!behind) {
        stream->waits_updated_at = stream->waits_complete_at = now;
        return;
    }
    bool whole;
    ebb_context_guard visit = ebb_driver_enter(stream->key.context);
    do {
        stream->waits_updated_at = now;
        whole = catch_up_since(o, stream, since);
    } while (!whole && !stream->waits_updated_at);
    stream->waits_complete_at = whole ? now : since;
    stream->waits_updated_at = stream->skipped_copy_waits ? 0 : now;
    stream->has_unfenced_work = true; /* even after a drain */
    ebb_driver_leave(visit);
}

static bool is_out_of_reach(const ebb_stream_sync *o, const ebb_stream_state *waiter,
                            const ebb_stream_state *stream, uint64_t at) {
    const ebb_host_deps *ahead = ebb_tracker_deps_of_use(stream, at);
    return ahead && !ebb_tracker_has_deps(&o->tracker, waiter, ahead);
}

void ebb_sync_wait_for_uses(ebb_stream_sync *o, ebb_stream_state *stream, const ebb_use_times *uses,
                            ebb_stream_set streams) {
    EBB_EACH (other, o->tracker.streams) {
        uint64_t at = ebb_use_times_latest(uses, entry_of(o, other));
        if (!(streams & ebb_stream_bit(entry_of(o, other))) ||
            !is_out_of_reach(o, stream, other, at))
            continue;
        ebb_tracker_inherit_deps(&o->tracker, stream, ebb_tracker_deps_of_use(other, at));
        ebb_sync_update_waits_now(o, stream);
    }
}

bool ebb_sync_can_order_after(ebb_stream_sync *o, const ebb_stream_state *waiter,
                              const ebb_use_times *uses) {
    ebb_stream_set used = 0;
    for (size_t i = 0; i < EBB_USE_GROUPS; i++)
        used |= uses->groups[i].streams;
    EBB_EACH (stream, o->tracker.streams) {
        if (stream == waiter || !(used & ebb_stream_bit(entry_of(o, stream))))
            continue;
        uint64_t at = ebb_use_times_latest(uses, entry_of(o, stream));
        if (!is_out_of_reach(o, waiter, stream, at))
            continue;
        ebb_tracker_fence_all_work(&o->tracker, stream);
        while (is_out_of_reach(o, waiter, stream, at))
            if (!stream->fences.count || !try_oldest(o, stream))
                return false;
    }
    return true;
}

/* A copy in follows the copies out of its own bytes and of those that it overwrites. A copy out
 * follows the copies in whose host pages it takes over. */
void ebb_sync_begin_copy(ebb_stream_sync *o, ebb_direction way, const ebb_stream_state *waiter) {
    ebb_stream_state *lane = ebb_sync_stream_at(o, way);
    for (uint32_t entry = EBB_COPY_STREAMS; entry < o->tracker.streams.count; entry++)
        wait_for_stream(o, lane, waiter, ebb_sync_stream_at(o, entry));
    wait_for_due(o, lane, !way);
    lane->has_unfenced_work = true;
}

ebb_copy_event ebb_sync_end_copy(ebb_stream_sync *o, ebb_direction way) {
    ebb_copy_event ticket = {NULL, ++o->tracker.clock, way};
    if (o->spare_events.count)
        ticket.event = o->spare_events.at[--o->spare_events.count];
    else if (!EBB_CU(cuEventCreate, &ticket.event, CU_EVENT_DISABLE_TIMING))
        ticket.event = NULL;
    if (ticket.event && !EBB_CU(cuEventRecord, ticket.event, o->copy_streams[way].stream)) {
        EBB_PUSH(o->spare_events, ticket.event);
        ticket.event = NULL;
    }
    if (!ticket.event)
        ebb_sync_drain(o);
    return ticket;
}

/* A lane is first in, first out, so its latest awaited copy stands for all before it. */
void ebb_sync_await_copy(ebb_stream_sync *o, ebb_copy_event ticket) {
    ebb_copy_stream *lane = &o->copy_streams[ticket.way];
    if (ticket.queued_at > lane->awaited_queued_at) {
        set_due(o, lane, ticket.event);
        lane->awaited_queued_at = ticket.queued_at;
        ebb_sync_note_reuse(o);
        lane->awaited_at = o->tracker.clock;
    } else if (ticket.event) {
        EBB_PUSH(o->spare_events, ticket.event);
    }
}
