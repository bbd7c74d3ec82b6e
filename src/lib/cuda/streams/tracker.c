#include "lib/cuda/streams/tracker.h"

#include "base/numbers.h"

#include <string.h>

enum { MOST_UNPOLLED_FENCES = 16 };

_Atomic bool ebb_any_host_dep;

static _Thread_local uint64_t own_thread;

ebb_stream_key ebb_stream_key_of(CUcontext context, CUstream stream, bool per_thread) {
    static _Atomic uint64_t thread_count;
    if (!stream)
        stream = per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    if (stream == CU_STREAM_PER_THREAD && !own_thread)
        own_thread = ++thread_count;
    return (ebb_stream_key){context, stream, stream == CU_STREAM_PER_THREAD ? own_thread : 0};
}

static size_t width(const ebb_stream_tracker *t) {
    return EBB_MIN(t->streams.count, EBB_STREAM_BITS);
}

static size_t bit_of(const ebb_stream_tracker *t, const ebb_stream_state *stream) {
    return (size_t)(stream - t->streams.at) % EBB_STREAM_BITS;
}

static void join(const ebb_stream_tracker *t, ebb_host_deps *deps, const ebb_host_deps *others) {
    for (size_t i = 0; i < width(t); i++)
        deps->at[i] = EBB_MAX(deps->at[i], others->at[i]);
}

static bool covers(const ebb_stream_tracker *t, const ebb_host_deps *some,
                   const ebb_host_deps *others) {
    for (size_t i = 0; t->has_pending_deps && i < width(t); i++)
        if (others->at[i] > t->completed_deps.at[i] && others->at[i] > some->at[i])
            return false;
    return true;
}

bool ebb_tracker_has_deps(const ebb_stream_tracker *t, const ebb_stream_state *waiter,
                          const ebb_host_deps *deps) {
    return covers(t, waiter ? &waiter->deps : &t->completed_deps, deps);
}

bool ebb_tracker_has_timed_out(const ebb_stream_tracker *t, const ebb_fence *fence) {
    EBB_EACH (stream, t->streams) {
        const ebb_fence *oldest = stream->fences.count ? stream->fences.at[0] : NULL;
        if (oldest && oldest->timed_out && !covers(t, &t->completed_deps, &oldest->deps) &&
            covers(t, &fence->deps, &oldest->deps))
            return true;
    }
    return false;
}

/* More waits have become safe. If the stream skipped any, it must update its waits again. */
static void retry_skipped_waits(ebb_stream_state *stream) {
    if (stream->waits_complete_at < stream->waits_updated_at)
        stream->waits_updated_at = 0;
}

static void note_completed(ebb_stream_tracker *t, const ebb_host_deps *deps) {
    if (!covers(t, &t->completed_deps, deps))
        EBB_EACH (stream, t->streams)
            retry_skipped_waits(stream);
    join(t, &t->completed_deps, deps);
    t->has_pending_deps = !ebb_tracker_has_deps(t, NULL, &t->queued_deps);
}

void ebb_tracker_read_flags(ebb_stream_state *stream) {
    CUstream handle = stream->key.handle;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    unsigned flags = handle == CU_STREAM_LEGACY ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT;
    if (handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) {
        ebb_cu.cuStreamIsCapturing(handle, &status);
        if (status != CU_STREAM_CAPTURE_STATUS_NONE)
            return;
        ebb_cu.cuStreamGetFlags(handle, &flags);
    }
    stream->blocking = !(flags & CU_STREAM_NON_BLOCKING);
    stream->has_flags = true;
}

uint32_t ebb_tracker_add(ebb_stream_tracker *t, ebb_stream_key key, bool ours) {
    uint32_t entry = 0;
    while (entry < t->streams.count && t->streams.at[entry].key.context)
        entry++;
    if (entry == t->streams.count)
        EBB_PUSH(t->streams, {0});
    t->streams.at[entry] =
        (ebb_stream_state){key, t->next_number, .completed_through = t->clock++, .has_flags = ours};
    t->next_number += !ours;
    t->program_streams += !ours;
    return entry;
}

static void retire_fences(ebb_stream_state *stream, size_t count) {
    for (size_t i = 0; i < count; i++)
        EBB_PUSH(stream->spare_fences, stream->fences.at[i]);
    stream->fences.count -= count;
    if (count)
        memmove(stream->fences.at, stream->fences.at + count,
                stream->fences.count * sizeof(ebb_fence *));
}

void ebb_tracker_remove(ebb_stream_tracker *t, ebb_stream_state *stream, bool ours) {
    if (!stream->key.context)
        return;
    retire_fences(stream, stream->fences.count);
    EBB_EACH (fence, stream->spare_fences) {
        if ((*fence)->event)
            ebb_cu.cuEventDestroy((*fence)->event);
        free(*fence);
    }
    free(stream->fences.at);
    free(stream->spare_fences.at);
    note_completed(t, &stream->deps);
    t->program_streams -= !ours;
    *stream = (ebb_stream_state){0};
}

void ebb_tracker_complete_oldest(ebb_stream_tracker *t, ebb_stream_state *stream) {
    const ebb_fence *fence = stream->fences.at[0];
    stream->completed_through = EBB_MAX(stream->completed_through, fence->through);
    if (fence->exact)
        note_completed(t, &fence->deps);
    retire_fences(stream, 1);
}

static uint64_t queued_through(const ebb_stream_tracker *t, const ebb_stream_state *stream) {
    return stream->open_ops ? stream->opened_at - 1 : t->clock;
}

void ebb_tracker_complete_all(ebb_stream_tracker *t) {
    EBB_EACH (stream, t->streams) {
        retire_fences(stream, stream->fences.count);
        stream->completed_through = EBB_MAX(stream->completed_through, queued_through(t, stream));
        stream->has_unfenced_work = stream->open_ops && stream->key.handle;
        stream->blocked = false;
    }
    note_completed(t, &t->queued_deps);
    t->clock++;
}

bool ebb_tracker_poll(ebb_stream_tracker *t, ebb_stream_state *stream) {
    const ebb_fence *fence = stream->fences.at[0];
    if (!fence->recorded || ebb_cu.cuEventQuery(fence->event) != CUDA_SUCCESS)
        return false;
    ebb_tracker_complete_oldest(t, stream);
    return true;
}

static ebb_fence *last_fence(const ebb_stream_state *stream) {
    return stream->fences.count ? stream->fences.at[stream->fences.count - 1] : NULL;
}

static ebb_fence *add_fence(ebb_stream_tracker *t, ebb_stream_state *stream) {
    while (stream->fences.count >= MOST_UNPOLLED_FENCES && ebb_tracker_poll(t, stream))
        continue;
    ebb_fence *fence = stream->spare_fences.count
                           ? stream->spare_fences.at[--stream->spare_fences.count]
                           : EBB_NEW(ebb_fence, 1);
    fence->timed_out = fence->fixed = false;
    fence->deps = stream->deps;
    EBB_PUSH(stream->fences, fence);
    stream->deps_changed = false;
    return fence;
}

/* Another thread's per-thread stream cannot be named, but the legacy stream waits for it. */
static bool record(const ebb_stream_state *stream, ebb_fence *fence) {
    bool other_threads = stream->key.thread && stream->key.thread != own_thread;
    if (!fence->event && !EBB_CU(cuEventCreate, &fence->event, CU_EVENT_DISABLE_TIMING))
        fence->event = NULL;
    return fence->event && EBB_CU(cuEventRecord, fence->event,
                                  other_threads ? CU_STREAM_LEGACY : stream->key.handle);
}

ebb_fence *ebb_tracker_record_fence(ebb_stream_tracker *t, ebb_stream_state *stream) {
    if (!stream->has_unfenced_work)
        return last_fence(stream);
    ebb_context_guard guard = ebb_driver_enter(stream->key.context);
    ebb_fence *fence = last_fence(stream);
    if (!fence || fence->fixed || stream->deps_changed)
        fence = add_fence(t, stream);
    fence->exact = !atomic_load(&t->launches_in_progress[bit_of(t, stream)]);
    fence->recorded = stream->key.handle && record(stream, fence);
    fence->through = queued_through(t, stream);
    fence->recorded_at = ++t->clock;
    ebb_driver_leave(guard);
    return fence;
}

ebb_fence *ebb_tracker_fence_all_work(ebb_stream_tracker *t, ebb_stream_state *stream) {
    ebb_fence *fence = ebb_tracker_record_fence(t, stream);
    stream->has_unfenced_work &= stream->open_ops > 0;
    return fence;
}

static bool sync_implicitly(const ebb_stream_state *a, const ebb_stream_state *b) {
    return a->key.context == b->key.context &&
           ((a->key.handle == CU_STREAM_LEGACY && b->blocking) ||
            (b->key.handle == CU_STREAM_LEGACY && a->blocking));
}

static void add_deps(ebb_stream_tracker *t, ebb_stream_state *stream, const ebb_host_deps *deps) {
    join(t, &stream->deps, deps);
    stream->deps_changed = stream->after_host_dep = stream->has_unfenced_work = true;
    retry_skipped_waits(stream);
}

/* A later fence on a stream that synchronizes implicitly with this one would inherit the
 * dependencies too. */
static void fence_before_deps(ebb_stream_tracker *t, ebb_stream_state *stream) {
    ebb_tracker_fence_all_work(t, stream);
    EBB_EACH (other, t->streams)
        if (sync_implicitly(stream, other))
            ebb_tracker_fence_all_work(t, other);
}

static void propagate_deps(ebb_stream_tracker *t, const ebb_stream_state *stream) {
    EBB_EACH (other, t->streams)
        if (other->has_unfenced_work && sync_implicitly(stream, other))
            add_deps(t, other, &stream->deps);
}

void ebb_tracker_inherit_deps(ebb_stream_tracker *t, ebb_stream_state *stream,
                              const ebb_host_deps *deps) {
    if (ebb_tracker_has_deps(t, stream, deps))
        return;
    ebb_host_deps gained = *deps; /* they may belong to a fence that is about to be reused */
    fence_before_deps(t, stream);
    add_deps(t, stream, &gained);
    propagate_deps(t, stream);
}

void ebb_tracker_begin_work(ebb_stream_tracker *t, ebb_stream_state *stream) {
    if (t->has_pending_deps && !stream->has_unfenced_work)
        EBB_EACH (other, t->streams)
            if (sync_implicitly(stream, other))
                ebb_tracker_inherit_deps(t, stream, &other->deps);
    stream->has_unfenced_work = true;
}

void ebb_tracker_assume_work(const ebb_stream_tracker *t, ebb_stream_state *stream) {
    if (stream->has_unfenced_work || stream->is_peer || !stream->key.handle)
        return;
    EBB_EACH (other, t->streams)
        if (sync_implicitly(stream, other) && !ebb_tracker_has_deps(t, stream, &other->deps))
            return;
    stream->has_unfenced_work = true;
}

/* Work that some waiter has been told it can wait for is never merged with a later dependency. */
void ebb_tracker_add_host_dep(ebb_stream_tracker *t, ebb_stream_state *stream, bool merging) {
    size_t bit = bit_of(t, stream);
    if (!merging || !stream->deps_changed || stream->deps.at[bit] <= t->completed_deps.at[bit])
        fence_before_deps(t, stream);
    if (!ebb_any_host_dep)
        ebb_any_host_dep = true;
    ebb_tracker_begin_work(t, stream);
    stream->deps.at[bit] = t->queued_deps.at[bit] = ++t->clock;
    stream->deps_changed = t->has_pending_deps = true;
    stream->collectives.after = 0;
    if (merging)
        return;
    stream->after_host_dep = true;
    if (t->streams.count > EBB_STREAM_BITS) /* its bit is shared with other streams */
        retry_skipped_waits(stream);
    propagate_deps(t, stream);
}

void ebb_tracker_fence_host_dep(ebb_stream_tracker *t, ebb_stream_state *stream) {
    ebb_fence *fence =
        ebb_tracker_has_deps(t, NULL, &stream->deps) ? NULL : ebb_tracker_record_fence(t, stream);
    if (fence)
        fence->fixed = true;
}

const ebb_host_deps *ebb_tracker_deps_of_use(const ebb_stream_state *stream, uint64_t at) {
    if (at <= stream->completed_through)
        return NULL;
    if (stream->fences.count && (at <= last_fence(stream)->through || !stream->has_unfenced_work)) {
        size_t i = stream->fences.count - 1;
        while (i && at <= stream->fences.at[i - 1]->through)
            i--;
        return &stream->fences.at[i]->deps;
    }
    return stream->has_unfenced_work ? &stream->deps : NULL;
}

ebb_fence *ebb_tracker_safe_fence(ebb_stream_tracker *t, const ebb_stream_state *waiter,
                                  ebb_stream_state *stream) {
    if (ebb_tracker_has_deps(t, waiter, &stream->deps))
        return ebb_tracker_record_fence(t, stream);
    for (size_t i = stream->fences.count; i-- > 0;)
        if (ebb_tracker_has_deps(t, waiter, &stream->fences.at[i]->deps))
            return stream->fences.at[i];
    return NULL;
}
