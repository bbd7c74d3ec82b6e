#include "lib/cuda/interpose/event_hooks.h"

#include "lib/cuda/device/gpu.h"
#include "lib/cuda/interpose/hooks.h"

#include <time.h>

/* A wait for an event that has been evicted from the table, or that is another GPU's, counts as a
 * host dependency. */
enum { EVENT_BITS = 10 };

static ebb_user_event *slot_of(ebb_gpu *g, CUevent event) {
    if (!g->events)
        g->events = EBB_NEW(ebb_user_event, 1 << EVENT_BITS);
    return &g->events[(uintptr_t)event * EBB_ROLLING_HASH_BASE >> (64 - EVENT_BITS)];
}

typedef void stream_note(ebb_gpu *g, ebb_stream_state *stream, CUevent event);

static void note_record(ebb_gpu *g, ebb_stream_state *stream, CUevent event) {
    *slot_of(g, event) = (ebb_user_event){event, stream->deps};
}

static void note_wait(ebb_gpu *g, ebb_stream_state *stream, CUevent event) {
    const ebb_user_event *recorded = event ? slot_of(g, event) : NULL;
    if (recorded && recorded->event == event)
        ebb_tracker_inherit_deps(&g->sync.tracker, stream, &recorded->behind);
    else
        ebb_tracker_add_host_dep(&g->sync.tracker, stream, false);
}

struct ebb_stream_call {
    ebb_stream_call *next;
    stream_note *note;
    ebb_stream_key key;
    CUevent event;
};

static uint32_t note_call(ebb_gpu *g, const ebb_stream_call *call) {
    uint32_t entry = ebb_sync_entry_for(&g->sync, call->key, false);
    ebb_tracker_begin_work(&g->sync.tracker, ebb_sync_stream_at(&g->sync, entry));
    call->note(g, ebb_sync_stream_at(&g->sync, entry), call->event);
    return entry;
}

/* The fence that should have preceded a deferred call is recorded after it. Whoever waits for that
 * fence waits for more than it needs, and never for less. */
void ebb_gpu_apply_deferred_calls(ebb_gpu *g) {
    ebb_stream_call *oldest = NULL;
    for (ebb_stream_call *call = atomic_exchange(&g->deferred_calls, NULL), *next; call;
         call = next) {
        next = call->next;
        call->next = oldest;
        oldest = call;
    }
    for (ebb_stream_call *call = oldest, *next; call; call = next) {
        next = call->next;
        if (ebb_the_cuda.running && g->open && !g->captures.count)
            note_call(g, call);
        free(call);
    }
}

static void defer_call(ebb_gpu *g, const ebb_stream_call *call) {
    ebb_stream_call *deferred = EBB_NEW(ebb_stream_call, 1);
    *deferred = *call;
    while (!atomic_compare_exchange_weak(&g->deferred_calls, &deferred->next, deferred))
        continue;
}

/* The lock's holder may be waiting for GPU work that this very call would unblock. */
static bool lock_with_timeout(ebb_gpu *g) {
    enum { TIMEOUT_NS = 20000000, SECOND_NS = 1000000000 };
    if (pthread_mutex_trylock(&g->lock) != 0) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += (until.tv_nsec + TIMEOUT_NS) / SECOND_NS;
        until.tv_nsec = (until.tv_nsec + TIMEOUT_NS) % SECOND_NS;
        if (g->deferred_calls || pthread_mutex_timedlock(&g->lock, &until) != 0)
            return false;
    }
    if (g->deferred_calls)
        ebb_gpu_apply_deferred_calls(g);
    return true;
}

static ebb_gpu *gpu_with(CUcontext context) {
    EBB_EACH_GPU (g, ebb_the_cuda.open)
        if (g->sync.context == context)
            return g;
    return NULL;
}

/* The call counts as a launch in progress, so that no fence is assumed to cover it too early. */
static CUresult track_and_forward(const ebb_hook *hook, const ebb_word *a, stream_note *note,
                                  CUevent event) {
    CUstream handle = (CUstream)a[hook->stream];
    CUcontext context = NULL;
    bool known = ebb_the_cuda.running && ebb_context_of(handle, &context) == CUDA_SUCCESS;
    ebb_gpu *g = known ? gpu_with(context) : NULL;
    if (!g)
        return ebb_forward(hook, a);
    ebb_stream_call call = {NULL, note, ebb_stream_key_of(context, handle, hook->per_thread),
                            event};
    atomic_uint *in_progress = NULL;
    bool locked = lock_with_timeout(g);
    if (locked && g->open && !g->captures.count) {
        in_progress = &g->sync.tracker.launches_in_progress[note_call(g, &call) % EBB_STREAM_BITS];
        atomic_fetch_add(in_progress, 1);
    }
    if (locked)
        ebb_gpu_unlock(g);
    CUresult result = ebb_forward(hook, a);
    if (in_progress)
        atomic_fetch_sub(in_progress, 1);
    if (!locked && result == CUDA_SUCCESS)
        defer_call(g, &call);
    return result;
}

CUresult ebb_on_event_record(const ebb_hook *hook, ebb_word *a) {
    return ebb_any_host_dep ? track_and_forward(hook, a, note_record, (CUevent)a[0])
                            : ebb_forward(hook, a);
}

CUresult ebb_on_event_wait(const ebb_hook *hook, ebb_word *a) {
    return ebb_any_host_dep ? track_and_forward(hook, a, note_wait, (CUevent)a[1])
                            : ebb_forward(hook, a);
}

CUresult ebb_on_host_dep(const ebb_hook *hook, ebb_word *a) {
    return track_and_forward(hook, a, note_wait, NULL);
}

void ebb_expect_host_dep(CUstream stream) {
    CUcontext context = NULL;
    CUdevice device;
    if (!ebb_the_cuda.running || !ebb_the_cuda.started ||
        ebb_the_cuda.open == ebb_the_cuda.present ||
        ebb_context_of(stream, &context) != CUDA_SUCCESS || !context ||
        ebb_device_of(context, &device) != CUDA_SUCCESS)
        return;
    EBB_EACH_GPU (g, ebb_gpu_bit(device) & ~ebb_the_cuda.open) {
        ebb_gpu_lock(g);
        if (!g->open && !g->closed && !g->captures.count)
            ebb_gpu_ensure_open(g, context);
        ebb_gpu_unlock(g);
    }
}

CUresult ebb_on_wait_value(const ebb_hook *hook, ebb_word *a) {
    ebb_expect_host_dep((CUstream)a[hook->stream]);
    return ebb_on_transfer(hook, a);
}
