#include "lib/cuda/streams/stream_wait.h"

#include "lib/cuda/streams/host_wait.h"

static void wait_for_event(ebb_stream_sync *sync, const ebb_stream_state *waiter, CUevent event) {
    if (event && !EBB_CU(cuStreamWaitEvent, waiter->key.handle, event, 0))
        ebb_sync_drain(sync);
}

/* Waits for as much of `stream` as `proxy` safely could. That is the waiter itself or, for a copy
 * stream, the stream that will wait for the copy. */
static void wait_for_stream(ebb_stream_sync *sync, ebb_stream_state *waiter,
                            const ebb_stream_state *proxy, ebb_stream_state *stream) {
    const ebb_fence *fence = ebb_tracker_safe_fence(&sync->tracker, proxy, stream);
    uint64_t *awaited = &waiter->awaited_fences[ebb_sync_entry_of(sync, stream) % EBB_STREAM_BITS];
    if (!fence || fence->recorded_at == *awaited)
        return;
    *awaited = fence->recorded_at;
    ebb_tracker_inherit_deps(&sync->tracker, waiter, &fence->deps);
    if (fence->recorded)
        wait_for_event(sync, waiter, fence->event);
    else
        ebb_sync_drain(sync);
}

static const ebb_host_deps *deps_of_awaited(const ebb_stream_sync *sync, ebb_direction direction) {
    return ebb_tracker_deps_of_use(ebb_sync_stream_at(sync, direction),
                                   sync->copy_streams[direction].awaited_queued_at);
}

static void wait_for_awaited(ebb_stream_sync *sync, ebb_stream_state *waiter,
                             ebb_direction direction) {
    const ebb_host_deps *deps =
        sync->tracker.has_pending_deps ? deps_of_awaited(sync, direction) : NULL;
    if (deps)
        ebb_tracker_inherit_deps(&sync->tracker, waiter, deps);
    wait_for_event(sync, waiter, sync->copy_streams[direction].awaited);
}

static void update_copy_wait(ebb_stream_sync *sync, ebb_stream_state *stream,
                             ebb_direction direction) {
    const ebb_host_deps *deps =
        sync->tracker.has_pending_deps ? deps_of_awaited(sync, direction) : NULL;
    if (!deps || ebb_tracker_has_deps(&sync->tracker, stream, deps)) {
        wait_for_awaited(sync, stream, direction);
    } else {
        wait_for_stream(sync, stream, stream, ebb_sync_stream_at(sync, direction));
        stream->skipped_copy_waits = true;
    }
}

/* Returns whether no wait was skipped. */
static bool update_waits_since(ebb_stream_sync *sync, ebb_stream_state *stream, uint64_t since) {
    bool complete = true;
    stream->skipped_copy_waits = false;
    EBB_EACH (other, sync->tracker.streams)
        if (other != stream && other->freed_at > since) {
            complete &= !(other->has_unfenced_work || other->fences.count) ||
                        ebb_tracker_has_deps(&sync->tracker, stream, &other->deps);
            wait_for_stream(sync, stream, stream, other);
        }
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++)
        if (sync->copy_streams[direction].awaited_at > since)
            update_copy_wait(sync, stream, direction);
    return complete && !stream->skipped_copy_waits;
}

/* A stream that skips a wait for a copy retries before its next work. One that skips a wait for
 * another stream retries after memory is reused, or once the tracker has cleared waits_updated_at
 * because more waits have become safe. Recording a fence here can do that, by finding that a host
 * dependency has finished. */
void ebb_sync_update_waits_now(ebb_stream_sync *sync, ebb_stream_state *stream) {
    uint64_t since = stream->waits_complete_at, now = sync->tracker.clock;
    bool needs_waits = sync->copy_streams[EBB_OUT].awaited_at > since ||
                       sync->copy_streams[EBB_IN].awaited_at > since;
    for (uint32_t entry = EBB_COPY_STREAMS; entry < sync->tracker.streams.count; entry++)
        needs_waits |= ebb_sync_stream_at(sync, entry) != stream &&
                       ebb_sync_stream_at(sync, entry)->freed_at > since;
    if (!needs_waits) {
        stream->waits_updated_at = stream->waits_complete_at = now;
        return;
    }
    bool complete;
    ebb_context_guard guard = ebb_driver_enter(stream->key.context);
    do {
        stream->waits_updated_at = now;
        complete = update_waits_since(sync, stream, since);
    } while (!complete && !stream->waits_updated_at);
    stream->waits_complete_at = complete ? now : since;
    stream->waits_updated_at = stream->skipped_copy_waits ? 0 : now;
    stream->has_unfenced_work = true; /* even after a drain */
    ebb_driver_leave(guard);
}

void ebb_sync_wait_for_uses(ebb_stream_sync *sync, ebb_stream_state *stream,
                            const ebb_use_times *uses, ebb_stream_set streams) {
    EBB_EACH (other, sync->tracker.streams) {
        uint64_t at = ebb_use_times_latest(uses, ebb_sync_entry_of(sync, other));
        if (!(streams & ebb_stream_bit(ebb_sync_entry_of(sync, other))) ||
            !ebb_sync_would_add_deps(sync, stream, other, at))
            continue;
        ebb_tracker_inherit_deps(&sync->tracker, stream, ebb_tracker_deps_of_use(other, at));
        ebb_sync_update_waits_now(sync, stream);
    }
}

/* A copy in waits for the copies out of its own bytes and of those that it overwrites. A copy out
 * waits for the copies in whose host pages it reuses. */
void ebb_sync_begin_copy(ebb_stream_sync *sync, ebb_direction direction,
                         const ebb_stream_state *waiter) {
    ebb_stream_state *copy_stream = ebb_sync_stream_at(sync, direction);
    for (uint32_t entry = EBB_COPY_STREAMS; entry < sync->tracker.streams.count; entry++)
        wait_for_stream(sync, copy_stream, waiter, ebb_sync_stream_at(sync, entry));
    wait_for_awaited(sync, copy_stream, !direction);
    copy_stream->has_unfenced_work = true;
}

ebb_copy_event ebb_sync_end_copy(ebb_stream_sync *sync, ebb_direction direction) {
    ebb_copy_event copy_event = {NULL, ++sync->tracker.clock, direction};
    if (sync->spare_events.count)
        copy_event.event = sync->spare_events.at[--sync->spare_events.count];
    else if (!EBB_CU(cuEventCreate, &copy_event.event, CU_EVENT_DISABLE_TIMING))
        copy_event.event = NULL;
    if (copy_event.event &&
        !EBB_CU(cuEventRecord, copy_event.event, sync->copy_streams[direction].stream)) {
        EBB_PUSH(sync->spare_events, copy_event.event);
        copy_event.event = NULL;
    }
    if (!copy_event.event)
        ebb_sync_drain(sync);
    return copy_event;
}

/* A copy stream runs in order, so its latest awaited copy covers all earlier ones. */
void ebb_sync_await_copy(ebb_stream_sync *sync, ebb_copy_event copy_event) {
    ebb_copy_stream *copy_stream = &sync->copy_streams[copy_event.direction];
    if (copy_event.queued_at > copy_stream->awaited_queued_at) {
        ebb_sync_set_awaited(sync, copy_stream, copy_event.event);
        copy_stream->awaited_queued_at = copy_event.queued_at;
        ebb_sync_note_reuse(sync);
        copy_stream->awaited_at = sync->tracker.clock;
    } else if (copy_event.event) {
        EBB_PUSH(sync->spare_events, copy_event.event);
    }
}
