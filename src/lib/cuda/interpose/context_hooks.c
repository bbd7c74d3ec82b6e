/* Hooks for cuInit, for granting peer access, and for destroying streams, modules and contexts. */
#include "lib/cuda/device/process.h"
#include "lib/cuda/interpose/hooks.h"
#include "lib/cuda/lifecycle/gpu_context.h"
#include "lib/cuda/lifecycle/startup.h"
#include "lib/cuda/streams/host_wait.h"
#include "lib/cuda/tracking/guard.h"
#include "lib/cuda/tracking/peer_access.h"

CUresult ebb_on_init(const ebb_hook *hook, ebb_word *a) {
    CUresult result = ebb_forward(hook, a);
    if (result == CUDA_SUCCESS && ebb_the_caller == EBB_CALLER_NONE) {
        ebb_the_caller = EBB_CALLER_OURS; /* CUPTI calls cuInit as it starts */
        ebb_cuda_start(true);
        ebb_the_caller = EBB_CALLER_NONE;
    }
    return result;
}

CUresult ebb_on_peer(const ebb_hook *hook, ebb_word *a) {
    CUdevice owner, peer;
    CUresult result = ebb_forward(hook, a);
    if (result != CUDA_SUCCESS)
        return result;
    if (!ebb_driver_device_of((CUcontext)a[0], &owner) || !EBB_CU(cuCtxGetDevice, &peer))
        return ebb_driver_last().result;
    ebb_gpu *g = ebb_gpu_for_device(owner);
    return g ? ebb_peers_grant(g, peer) : CUDA_SUCCESS;
}

/* We replace cuMemAllocAsync, so access granted to its pool must apply to our pages. */
CUresult ebb_on_pool_access(const ebb_hook *hook, ebb_word *a) {
    const CUmemAccessDesc *accesses = (const CUmemAccessDesc *)a[1];
    CUresult result = ebb_forward(hook, a);
    for (size_t i = 0; result == CUDA_SUCCESS && i < a[2]; i++)
        if (accesses[i].location.type == CU_MEM_LOCATION_TYPE_DEVICE && accesses[i].flags)
            result = ebb_peers_grant_all(accesses[i].location.id);
    return result;
}

CUresult ebb_on_stream_destroy(const ebb_hook *hook, ebb_word *a) {
    EBB_EACH_GPU (g, a[0] ? ebb_the_cuda.open : 0) {
        ebb_gpu_lock(g);
        ebb_gpu_guard_stream(g, (CUstream)a[0]);
        ebb_sync_stream_destroyed(&g->sync, (CUstream)a[0],
                                  g->session.has_runtime && !g->captures.count);
        ebb_gpu_unlock(g);
    }
    return ebb_on_capture_end(hook, a);
}

CUresult ebb_on_unload(const ebb_hook *hook, ebb_word *a) {
    ebb_the_cuda.unloads++;
    return ebb_forward(hook, a);
}

/* A reset destroys the device's primary context. */
static CUresult end_context(const ebb_hook *hook, ebb_word *a, bool resetting) {
    EBB_EACH_GPU (g, ebb_the_cuda.open) {
        if (resetting ? g->primary && (CUdevice)a[0] == g->device
                      : (CUcontext)a[0] == g->sync.context) {
            ebb_gpu_close(g);
            continue;
        }
        ebb_gpu_lock(g);
        if (g->open)
            ebb_sync_drop_other_contexts(&g->sync, g->session.has_runtime && !g->captures.count);
        ebb_gpu_unlock(g);
    }
    return ebb_on_unload(hook, a);
}

CUresult ebb_on_context_destroy(const ebb_hook *hook, ebb_word *a) {
    return end_context(hook, a, false);
}

CUresult ebb_on_device_reset(const ebb_hook *hook, ebb_word *a) {
    return end_context(hook, a, true);
}
