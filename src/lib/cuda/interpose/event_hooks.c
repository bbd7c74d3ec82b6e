#include "lib/cuda/interpose/event_hooks.h"

#include "lib/cuda/device/context_lookup.h"
#include "lib/cuda/interpose/hooks.h"
#include "lib/cuda/lifecycle/gpu_context.h"
#include "lib/cuda/tracking/guard.h"

#include <time.h>

/* The lock's holder may be waiting for GPU work that this very call would unblock. */
static bool lock_with_timeout(ebb_gpu *g) {
    enum { TIMEOUT_NS = 20000000, SECOND_NS = 1000000000 };
    if (pthread_mutex_trylock(&g->session.lock) != 0) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += (until.tv_nsec + TIMEOUT_NS) / SECOND_NS;
        until.tv_nsec = (until.tv_nsec + TIMEOUT_NS) % SECOND_NS;
        if (g->events.deferred || pthread_mutex_timedlock(&g->session.lock, &until) != 0)
            return false;
    }
    if (g->events.deferred)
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
static CUresult track_and_forward(const ebb_hook *hook, const ebb_word *a, bool is_record,
                                  CUevent event) {
    CUstream handle = (CUstream)a[hook->stream];
    CUcontext context = NULL;
    bool known = ebb_cuda_allocates() && ebb_context_of(handle, &context) == CUDA_SUCCESS;
    ebb_gpu *g = known ? gpu_with(context) : NULL;
    if (!g)
        return ebb_forward(hook, a);
    ebb_stream_call call = {NULL, is_record, ebb_stream_key_of(context, handle, hook->per_thread),
                            event};
    atomic_uint *in_progress = NULL;
    bool locked = lock_with_timeout(g);
    if (locked && g->open && !g->captures.count) {
        uint32_t entry = ebb_user_events_track(&g->events, &g->sync, &call);
        in_progress = &g->sync.tracker.launches_in_progress[entry % EBB_STREAM_BITS];
        atomic_fetch_add(in_progress, 1);
    }
    if (locked)
        ebb_gpu_unlock(g);
    CUresult result = ebb_forward(hook, a);
    if (in_progress)
        atomic_fetch_sub(in_progress, 1);
    if (!locked && result == CUDA_SUCCESS)
        ebb_user_events_defer(&g->events, &call);
    return result;
}

CUresult ebb_on_event_record(const ebb_hook *hook, ebb_word *a) {
    return ebb_any_host_dep ? track_and_forward(hook, a, true, (CUevent)a[0])
                            : ebb_forward(hook, a);
}

CUresult ebb_on_event_wait(const ebb_hook *hook, ebb_word *a) {
    return ebb_any_host_dep ? track_and_forward(hook, a, false, (CUevent)a[1])
                            : ebb_forward(hook, a);
}

CUresult ebb_on_host_dep(const ebb_hook *hook, ebb_word *a) {
    return track_and_forward(hook, a, false, NULL);
}

void ebb_expect_host_dep(CUstream stream) {
    CUcontext context = NULL;
    CUdevice device;
    if (!ebb_cuda_allocates() || !ebb_the_cuda.started ||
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
    ebb_gpus_guard_value_wait();
    return ebb_on_transfer(hook, a);
}
