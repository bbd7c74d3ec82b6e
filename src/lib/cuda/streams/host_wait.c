#include "lib/cuda/streams/host_wait.h"

#include "base/numbers.h"
#include "lib/cuda/streams/watchdog.h"

#include <sched.h>
#include <time.h>

/* How long the host waits for a fence that has a host dependency. Giving up costs only speed. */
#define TIMEOUT_NS INT64_C(250000000)

enum { QUICK_POLLS = 16, POLL_INTERVAL_NS = 20000 };

static void synchronize(CUcontext context) {
    ebb_context_guard guard = ebb_driver_enter(context);
    if (!EBB_CU(cuCtxSynchronize, ))
        ebb_driver_abort("wait for the GPU");
    ebb_driver_leave(guard);
}

static bool is_launching(const ebb_stream_sync *sync, const ebb_stream_state *stream) {
    return atomic_load(
        &sync->tracker.launches_in_progress[ebb_sync_entry_of(sync, stream) % EBB_STREAM_BITS]);
}

static void wait_for_launches(const ebb_stream_sync *sync, const ebb_stream_state *stream) {
    while (is_launching(sync, stream))
        sched_yield();
}

static void finish_fence(const ebb_stream_state *stream, const ebb_fence *fence) {
    if (!fence || !fence->recorded || !EBB_CU(cuEventSynchronize, fence->event))
        synchronize(stream->key.context);
}

static void finish_other_contexts(const ebb_stream_sync *sync) {
    EBB_EACH (stream, sync->tracker.streams)
        if (stream->key.context != sync->context &&
            (stream->has_unfenced_work || stream->fences.count))
            finish_fence(stream, stream->has_unfenced_work
                                     ? NULL
                                     : stream->fences.at[stream->fences.count - 1]);
}

void ebb_sync_drain(ebb_stream_sync *sync) {
    EBB_EACH (stream, sync->tracker.streams)
        wait_for_launches(sync, stream);
    synchronize(sync->context);
    finish_other_contexts(sync);
    sync->drained_at = sync->tracker.clock;
    ebb_tracker_complete_all(&sync->tracker);
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++)
        ebb_sync_set_awaited(sync, &sync->copy_streams[direction], NULL);
}

static void complete_oldest(ebb_stream_sync *sync, ebb_stream_state *stream) {
    finish_fence(stream, stream->fences.at[0]);
    ebb_tracker_complete_oldest(&sync->tracker, stream);
}

static void sleep_briefly(void) {
    nanosleep(&(struct timespec){.tv_nsec = POLL_INTERVAL_NS}, NULL);
}

/* Returns whether the stream's oldest fence has completed. A failed query does not mean that the
 * work is blocked, so then the host waits with no timeout. */
static bool try_complete_oldest(ebb_stream_sync *sync, ebb_stream_state *stream) {
    ebb_fence *fence = stream->fences.at[0];
    int64_t until_ns =
        ebb_tracker_has_timed_out(&sync->tracker, fence) ? 0 : ebb_now_ns() + TIMEOUT_NS;
    bool polling = fence->recorded && !ebb_tracker_has_deps(&sync->tracker, NULL, &fence->deps);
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
    complete_oldest(sync, stream);
    return true;
}

/* A launch may block in the driver for as long as its stream has a host dependency. */
static bool is_blocked_in_driver(const ebb_stream_sync *sync, const ebb_stream_state *stream) {
    int64_t until_ns = stream->blocked ? 0 : ebb_now_ns() + TIMEOUT_NS;
    while (is_launching(sync, stream) && ebb_now_ns() < until_ns)
        sched_yield();
    return is_launching(sync, stream);
}

static void try_drain_stream(ebb_stream_sync *sync, ebb_stream_state *stream) {
    do {
        stream->blocked = is_blocked_in_driver(sync, stream);
        ebb_tracker_fence_all_work(&sync->tracker, stream);
        while (stream->fences.count && try_complete_oldest(sync, stream))
            continue;
    } while (stream->blocked && ebb_tracker_has_deps(&sync->tracker, NULL, &stream->deps));
    stream->blocked |= stream->fences.count > 0;
}

bool ebb_sync_try_drain(ebb_stream_sync *sync) {
    bool blocked = false;
    if (sync->tracker.has_pending_deps)
        EBB_EACH (stream, sync->tracker.streams) {
            try_drain_stream(sync, stream);
            blocked |= stream->blocked;
        }
    if (!blocked)
        ebb_sync_drain(sync); /* also covers work that bypassed the interposer */
    return !blocked;
}

bool ebb_sync_is_blocked(const ebb_stream_sync *sync, const ebb_use_times *uses) {
    EBB_EACH (stream, sync->tracker.streams)
        if (stream->blocked &&
            ebb_use_times_latest(uses, ebb_sync_entry_of(sync, stream)) > stream->completed_through)
            return true;
    return false;
}

static void await_progress(ebb_stream_sync *sync) {
    for (;; sleep_briefly()) {
        ebb_stream_state *last = NULL;
        size_t count = 0;
        EBB_EACH (stream, sync->tracker.streams) {
            if (!stream->blocked)
                continue;
            if (stream->fences.count ? try_complete_oldest(sync, stream)
                                     : !is_launching(sync, stream))
                return;
            last = stream;
            count++;
        }
        if (count == 1 && last->fences.count)
            complete_oldest(sync, last);
        if (count <= 1)
            return;
    }
}

void ebb_sync_await_progress(ebb_stream_sync *sync) {
    ebb_watchdog watchdog;
    ebb_watchdog_start(&watchdog);
    await_progress(sync);
    ebb_watchdog_stop(&watchdog);
}

bool ebb_sync_has_blocked_copies(const ebb_stream_sync *sync) {
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++) {
        const ebb_stream_state *stream = ebb_sync_stream_at(sync, direction);
        if (stream->blocked || !ebb_tracker_has_deps(&sync->tracker, NULL, &stream->deps))
            return true;
    }
    return false;
}

void ebb_sync_finish_copies(ebb_stream_sync *sync) {
    ebb_watchdog watchdog = {0};
    if (ebb_sync_has_blocked_copies(sync))
        ebb_watchdog_start(&watchdog);
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++) {
        ebb_stream_state *copy_stream = ebb_sync_stream_at(sync, direction);
        ebb_tracker_fence_all_work(&sync->tracker, copy_stream);
        while (copy_stream->fences.count)
            complete_oldest(sync, copy_stream);
        copy_stream->blocked = false;
    }
    ebb_watchdog_stop(&watchdog);
}

void ebb_sync_finish_copy(ebb_stream_sync *sync, ebb_copy_event copy_event) {
    if (!copy_event.event)
        return;
    if (!EBB_CU(cuEventSynchronize, copy_event.event))
        synchronize(sync->context);
    EBB_PUSH(sync->spare_events, copy_event.event);
}

/* No fence counts as covering an open op, so for its uses the host waits for all that is queued. */
void ebb_sync_finish_work(ebb_stream_sync *sync, uint64_t through) {
    for (uint32_t entry = EBB_COPY_STREAMS; entry < sync->tracker.streams.count; entry++) {
        ebb_stream_state *stream = ebb_sync_stream_at(sync, entry);
        while (stream->completed_through < through && stream->fences.count)
            complete_oldest(sync, stream);
        if (stream->completed_through >= through || !stream->has_unfenced_work)
            continue;
        ebb_tracker_fence_all_work(&sync->tracker, stream);
        complete_oldest(sync, stream);
    }
}

bool ebb_sync_can_order_after(ebb_stream_sync *sync, const ebb_stream_state *waiter,
                              const ebb_use_times *uses) {
    ebb_stream_set used = 0;
    for (size_t i = 0; i < EBB_USE_GROUPS; i++)
        used |= uses->groups[i].streams;
    EBB_EACH (stream, sync->tracker.streams) {
        if (stream == waiter || !(used & ebb_stream_bit(ebb_sync_entry_of(sync, stream))))
            continue;
        uint64_t at = ebb_use_times_latest(uses, ebb_sync_entry_of(sync, stream));
        if (!ebb_sync_would_add_deps(sync, waiter, stream, at))
            continue;
        ebb_tracker_fence_all_work(&sync->tracker, stream);
        while (ebb_sync_would_add_deps(sync, waiter, stream, at))
            if (!stream->fences.count || !try_complete_oldest(sync, stream))
                return false;
    }
    return true;
}

void ebb_sync_drop_other_contexts(ebb_stream_sync *sync, bool draining) {
    if (draining && !ebb_sync_try_drain(sync))
        finish_other_contexts(sync);
    EBB_EACH (stream, sync->tracker.streams)
        if (stream->key.context != sync->context)
            ebb_tracker_remove(&sync->tracker, stream, false);
}
