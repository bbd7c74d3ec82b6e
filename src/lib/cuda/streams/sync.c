#include "lib/cuda/streams/sync.h"

#include "base/numbers.h"

#include <sched.h>
#include <time.h>

/* How long the host waits for a fence that has a host dependency. Giving up costs only speed. */
#define TIMEOUT_NS INT64_C(250000000)
enum { QUICK_POLLS = 16, POLL_INTERVAL_NS = 20000 };

bool ebb_sync_open_copy_streams(ebb_stream_sync *o) {
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++) {
        if (!EBB_CU(cuStreamCreate, &o->copy_streams[direction].stream, CU_STREAM_NON_BLOCKING))
            return false;
        ebb_tracker_add(&o->tracker,
                        (ebb_stream_key){o->context, o->copy_streams[direction].stream, 0}, true);
    }
    return true;
}

static uint32_t entry_of(const ebb_stream_sync *o, const ebb_stream_state *stream) {
    return (uint32_t)(stream - o->tracker.streams.at);
}

static bool is_copy_stream(const ebb_stream_sync *o, const ebb_stream_state *stream) {
    return o->copy_streams[EBB_OUT].stream && entry_of(o, stream) < EBB_COPY_STREAMS;
}

static void set_awaited(ebb_stream_sync *o, ebb_copy_stream *copy_stream, CUevent event) {
    if (copy_stream->awaited)
        EBB_PUSH(o->spare_events, copy_stream->awaited);
    copy_stream->awaited = event;
}

void ebb_sync_close(ebb_stream_sync *o) {
    EBB_EACH (stream, o->tracker.streams)
        ebb_tracker_remove(&o->tracker, stream, is_copy_stream(o, stream));
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++) {
        set_awaited(o, &o->copy_streams[direction], NULL);
        if (o->copy_streams[direction].stream)
            ebb_cu.cuStreamDestroy(o->copy_streams[direction].stream);
        o->copy_streams[direction].stream = NULL;
    }
    while (o->spare_events.count)
        ebb_cu.cuEventDestroy(o->spare_events.at[--o->spare_events.count]);
}

static bool has_key(const ebb_stream_state *stream, ebb_stream_key key) {
    return stream->key.handle == key.handle && stream->key.context == key.context &&
           stream->key.thread == key.thread;
}

uint32_t ebb_sync_entry_for(ebb_stream_sync *o, ebb_stream_key key, bool is_peer) {
    uint32_t entry = o->tracker.busiest;
    if (entry >= o->tracker.streams.count || !has_key(ebb_sync_stream_at(o, entry), key))
        for (entry = 0;
             entry < o->tracker.streams.count && !has_key(ebb_sync_stream_at(o, entry), key);)
            entry++;
    if (entry == o->tracker.streams.count) {
        entry = ebb_tracker_add(&o->tracker, key, false);
        ebb_sync_stream_at(o, entry)->is_peer = is_peer;
    }
    ebb_stream_state *stream = ebb_sync_stream_at(o, entry);
    stream->is_peer &= is_peer;
    if (!stream->has_unfenced_work)
        ebb_tracker_assume_work(&o->tracker, stream);
    return entry;
}

static void synchronize(CUcontext context) {
    ebb_context_guard guard = ebb_driver_enter(context);
    if (!EBB_CU(cuCtxSynchronize, ))
        ebb_driver_abort("wait for the GPU");
    ebb_driver_leave(guard);
}

static bool is_launching(const ebb_stream_sync *o, const ebb_stream_state *stream) {
    return atomic_load(&o->tracker.launches_in_progress[entry_of(o, stream) % EBB_STREAM_BITS]);
}

static void wait_for_launches(const ebb_stream_sync *o, const ebb_stream_state *stream) {
    while (is_launching(o, stream))
        sched_yield();
}

static void finish_fence(const ebb_stream_state *stream, const ebb_fence *fence) {
    if (!fence || !fence->recorded || !EBB_CU(cuEventSynchronize, fence->event))
        synchronize(stream->key.context);
}

static void finish_other_contexts(const ebb_stream_sync *o) {
    EBB_EACH (stream, o->tracker.streams)
        if (stream->key.context != o->context &&
            (stream->has_unfenced_work || stream->fences.count))
            finish_fence(stream, stream->has_unfenced_work
                                     ? NULL
                                     : stream->fences.at[stream->fences.count - 1]);
}

void ebb_sync_drain(ebb_stream_sync *o) {
    EBB_EACH (stream, o->tracker.streams)
        wait_for_launches(o, stream);
    synchronize(o->context);
    finish_other_contexts(o);
    ebb_tracker_complete_all(&o->tracker);
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++)
        set_awaited(o, &o->copy_streams[direction], NULL);
}

static void complete_oldest(ebb_stream_sync *o, ebb_stream_state *stream) {
    finish_fence(stream, stream->fences.at[0]);
    ebb_tracker_complete_oldest(&o->tracker, stream);
}

static void sleep_briefly(void) {
    nanosleep(&(struct timespec){.tv_nsec = POLL_INTERVAL_NS}, NULL);
}

/* Returns whether the stream's oldest fence has completed. A failed query does not mean that the
 * work is blocked, so then the host waits with no timeout. */
static bool try_complete_oldest(ebb_stream_sync *o, ebb_stream_state *stream) {
    ebb_fence *fence = stream->fences.at[0];
    int64_t until_ns =
        ebb_tracker_has_timed_out(&o->tracker, fence) ? 0 : ebb_now_ns() + TIMEOUT_NS;
    bool polling = fence->recorded && !ebb_tracker_has_deps(&o->tracker, NULL, &fence->deps);
    for (int polls = 1; polling && ebb_cu.cuEventQuery(fence->event) == CUDA_ERROR_NOT_READY;
         polls++) {
        if (polls < QUICK_POLLS)
            continue;
        if (ebb_now_ns() >= until_ns) {
            fence->timed_out |= until_ns != 0;
            return false;
        }
        sleep_briefly();
    }
    complete_oldest(o, stream);
    return true;
}

/* A launch may block in the driver for as long as its stream has a host dependency. */
static bool is_blocked_in_driver(const ebb_stream_sync *o, const ebb_stream_state *stream) {
    int64_t until_ns = stream->blocked ? 0 : ebb_now_ns() + TIMEOUT_NS;
    while (is_launching(o, stream) && ebb_now_ns() < until_ns)
        sched_yield();
    return is_launching(o, stream);
}

static void try_drain_stream(ebb_stream_sync *o, ebb_stream_state *stream) {
    do {
        stream->blocked = is_blocked_in_driver(o, stream);
        ebb_tracker_fence_all_work(&o->tracker, stream);
        while (stream->fences.count && try_complete_oldest(o, stream))
            continue;
    } while (stream->blocked && ebb_tracker_has_deps(&o->tracker, NULL, &stream->deps));
    stream->blocked |= stream->fences.count > 0;
}

bool ebb_sync_try_drain(ebb_stream_sync *o) {
    bool blocked = false;
    if (o->tracker.has_pending_deps)
        EBB_EACH (stream, o->tracker.streams) {
            try_drain_stream(o, stream);
            blocked |= stream->blocked;
        }
    if (!blocked)
        ebb_sync_drain(o); /* also covers work that bypassed the interposer */
    return !blocked;
}

bool ebb_sync_is_blocked(const ebb_stream_sync *o, const ebb_use_times *uses) {
    EBB_EACH (stream, o->tracker.streams)
        if (stream->blocked &&
            ebb_use_times_latest(uses, entry_of(o, stream)) > stream->completed_through)
            return true;
    return false;
}

void ebb_sync_await_progress(ebb_stream_sync *o) {
    for (;; sleep_briefly()) {
        ebb_stream_state *last = NULL;
        size_t count = 0;
        EBB_EACH (stream, o->tracker.streams) {
            if (!stream->blocked)
                continue;
            if (stream->fences.count ? try_complete_oldest(o, stream) : !is_launching(o, stream))
                return;
            last = stream;
            count++;
        }
        if (count == 1 && last->fences.count)
            complete_oldest(o, last);
        if (count <= 1)
            return;
    }
}

void ebb_sync_finish_copies(ebb_stream_sync *o) {
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++) {
        ebb_stream_state *copy_stream = ebb_sync_stream_at(o, direction);
        ebb_tracker_fence_all_work(&o->tracker, copy_stream);
        while (copy_stream->fences.count)
            complete_oldest(o, copy_stream);
        copy_stream->blocked = false;
    }
}

void ebb_sync_peer_work_begin(ebb_stream_sync *o, ebb_stream_key key) {
    ebb_sync_stream_at(o, ebb_sync_entry_for(o, key, true))->open_ops++;
}

/* Another thread's launch on the same stream could be queued after the fence, so the last to finish
 * records it. */
void ebb_sync_peer_work_end(ebb_stream_sync *o, ebb_stream_key key, bool may_fence) {
    ebb_stream_state *stream = ebb_sync_stream_at(o, ebb_sync_entry_for(o, key, true));
    stream->open_ops -= stream->open_ops > 0;
    stream->has_unfenced_work = true;
    if (may_fence && stream->is_peer && !stream->open_ops)
        ebb_tracker_fence_all_work(&o->tracker, stream);
}

static void wait_for_event(ebb_stream_sync *o, const ebb_stream_state *waiter, CUevent event) {
    if (event && !EBB_CU(cuStreamWaitEvent, waiter->key.handle, event, 0))
        ebb_sync_drain(o);
}

/* Waits for as much of `stream` as `proxy` safely could. That is the waiter itself or, for a copy
 * stream, the stream that will wait for the copy. */
static void wait_for_stream(ebb_stream_sync *o, ebb_stream_state *waiter,
                            const ebb_stream_state *proxy, ebb_stream_state *stream) {
    const ebb_fence *fence = ebb_tracker_safe_fence(&o->tracker, proxy, stream);
    uint64_t *awaited = &waiter->awaited_fences[entry_of(o, stream) % EBB_STREAM_BITS];
    if (!fence || fence->recorded_at == *awaited)
        return;
    *awaited = fence->recorded_at;
    ebb_tracker_inherit_deps(&o->tracker, waiter, &fence->deps);
    if (fence->recorded)
        wait_for_event(o, waiter, fence->event);
    else
        ebb_sync_drain(o);
}

static bool has_finished(ebb_stream_sync *o, ebb_stream_state *destroyed, bool polling) {
    while (polling && destroyed->fences.count && ebb_tracker_poll(&o->tracker, destroyed))
        continue;
    return !destroyed->has_unfenced_work && !destroyed->fences.count && !destroyed->open_ops;
}

void ebb_sync_stream_destroyed(ebb_stream_sync *o, CUstream handle, bool may_fence) {
    bool recording_only = !o->copy_streams[EBB_OUT].stream;
    EBB_EACH (stream, o->tracker.streams) {
        if (stream->key.handle == handle) {
            if (may_fence)
                ebb_tracker_fence_all_work(&o->tracker, stream);
            stream->key.handle = NULL;
        }
        if (!stream->key.handle && (recording_only || has_finished(o, stream, may_fence)))
            ebb_tracker_remove(&o->tracker, stream, false);
    }
}

void ebb_sync_drop_other_contexts(ebb_stream_sync *o, bool draining) {
    if (draining && !ebb_sync_try_drain(o))
        finish_other_contexts(o);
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
        if (!stream->has_unfenced_work) /* some work bypasses the launch hook */
            ebb_tracker_assume_work(&o->tracker, stream);
    }
}

static const ebb_host_deps *deps_of_awaited(const ebb_stream_sync *o, ebb_direction direction) {
    return ebb_tracker_deps_of_use(ebb_sync_stream_at(o, direction),
                                   o->copy_streams[direction].awaited_queued_at);
}

static void wait_for_awaited(ebb_stream_sync *o, ebb_stream_state *waiter,
                             ebb_direction direction) {
    const ebb_host_deps *deps = o->tracker.has_pending_deps ? deps_of_awaited(o, direction) : NULL;
    if (deps)
        ebb_tracker_inherit_deps(&o->tracker, waiter, deps);
    wait_for_event(o, waiter, o->copy_streams[direction].awaited);
}

static void update_copy_wait(ebb_stream_sync *o, ebb_stream_state *stream,
                             ebb_direction direction) {
    const ebb_host_deps *deps = o->tracker.has_pending_deps ? deps_of_awaited(o, direction) : NULL;
    if (!deps || ebb_tracker_has_deps(&o->tracker, stream, deps)) {
        wait_for_awaited(o, stream, direction);
    } else {
        wait_for_stream(o, stream, stream, ebb_sync_stream_at(o, direction));
        stream->skipped_copy_waits = true;
    }
}

/* Returns whether no wait was skipped. */
static bool update_waits_since(ebb_stream_sync *o, ebb_stream_state *stream, uint64_t since) {
    bool complete = true;
    stream->skipped_copy_waits = false;
    EBB_EACH (other, o->tracker.streams)
        if (other != stream && other->freed_at > since) {
            complete &= !(other->has_unfenced_work || other->fences.count) ||
                        ebb_tracker_has_deps(&o->tracker, stream, &other->deps);
            wait_for_stream(o, stream, stream, other);
        }
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++)
        if (o->copy_streams[direction].awaited_at > since)
            update_copy_wait(o, stream, direction);
    return complete && !stream->skipped_copy_waits;
}

/* A stream that skips a wait for a copy retries before its next work. One that skips a wait for
 * another stream retries after memory is reused, or once the tracker has cleared waits_updated_at
 * because more waits have become safe. Recording a fence here can do that, by finding that a host
 * dependency has finished. */
void ebb_sync_update_waits_now(ebb_stream_sync *o, ebb_stream_state *stream) {
    uint64_t since = stream->waits_complete_at, now = o->tracker.clock;
    bool needs_waits =
        o->copy_streams[EBB_OUT].awaited_at > since || o->copy_streams[EBB_IN].awaited_at > since;
    for (uint32_t entry = EBB_COPY_STREAMS; entry < o->tracker.streams.count; entry++)
        needs_waits |= ebb_sync_stream_at(o, entry) != stream &&
                       ebb_sync_stream_at(o, entry)->freed_at > since;
    if (!needs_waits) {
        stream->waits_updated_at = stream->waits_complete_at = now;
        return;
    }
    bool complete;
    ebb_context_guard guard = ebb_driver_enter(stream->key.context);
    do {
        stream->waits_updated_at = now;
        complete = update_waits_since(o, stream, since);
    } while (!complete && !stream->waits_updated_at);
    stream->waits_complete_at = complete ? now : since;
    stream->waits_updated_at = stream->skipped_copy_waits ? 0 : now;
    stream->has_unfenced_work = true; /* even after a drain */
    ebb_driver_leave(guard);
}

static bool ebb_tracker_would_add_deps(const ebb_stream_sync *o, const ebb_stream_state *waiter,
                                       const ebb_stream_state *stream, uint64_t at) {
    const ebb_host_deps *deps = ebb_tracker_deps_of_use(stream, at);
    return deps && !ebb_tracker_has_deps(&o->tracker, waiter, deps);
}

void ebb_sync_wait_for_uses(ebb_stream_sync *o, ebb_stream_state *stream, const ebb_use_times *uses,
                            ebb_stream_set streams) {
    EBB_EACH (other, o->tracker.streams) {
        uint64_t at = ebb_use_times_latest(uses, entry_of(o, other));
        if (!(streams & ebb_stream_bit(entry_of(o, other))) ||
            !ebb_tracker_would_add_deps(o, stream, other, at))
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
        if (!ebb_tracker_would_add_deps(o, waiter, stream, at))
            continue;
        ebb_tracker_fence_all_work(&o->tracker, stream);
        while (ebb_tracker_would_add_deps(o, waiter, stream, at))
            if (!stream->fences.count || !try_complete_oldest(o, stream))
                return false;
    }
    return true;
}

/* A copy in waits for the copies out of its own bytes and of those that it overwrites. A copy out
 * waits for the copies in whose host pages it reuses. */
void ebb_sync_begin_copy(ebb_stream_sync *o, ebb_direction direction,
                         const ebb_stream_state *waiter) {
    ebb_stream_state *copy_stream = ebb_sync_stream_at(o, direction);
    for (uint32_t entry = EBB_COPY_STREAMS; entry < o->tracker.streams.count; entry++)
        wait_for_stream(o, copy_stream, waiter, ebb_sync_stream_at(o, entry));
    wait_for_awaited(o, copy_stream, !direction);
    copy_stream->has_unfenced_work = true;
}

ebb_copy_event ebb_sync_end_copy(ebb_stream_sync *o, ebb_direction direction) {
    ebb_copy_event copy_event = {NULL, ++o->tracker.clock, direction};
    if (o->spare_events.count)
        copy_event.event = o->spare_events.at[--o->spare_events.count];
    else if (!EBB_CU(cuEventCreate, &copy_event.event, CU_EVENT_DISABLE_TIMING))
        copy_event.event = NULL;
    if (copy_event.event &&
        !EBB_CU(cuEventRecord, copy_event.event, o->copy_streams[direction].stream)) {
        EBB_PUSH(o->spare_events, copy_event.event);
        copy_event.event = NULL;
    }
    if (!copy_event.event)
        ebb_sync_drain(o);
    return copy_event;
}

/* A copy stream runs in order, so its latest awaited copy covers all earlier ones. */
void ebb_sync_await_copy(ebb_stream_sync *o, ebb_copy_event copy_event) {
    ebb_copy_stream *copy_stream = &o->copy_streams[copy_event.direction];
    if (copy_event.queued_at > copy_stream->awaited_queued_at) {
        set_awaited(o, copy_stream, copy_event.event);
        copy_stream->awaited_queued_at = copy_event.queued_at;
        ebb_sync_note_reuse(o);
        copy_stream->awaited_at = o->tracker.clock;
    } else if (copy_event.event) {
        EBB_PUSH(o->spare_events, copy_event.event);
    }
}
