#include "lib/cuda/device/gpu.h"

#include "lib/cuda/cupti/tracing.h"
#include "lib/cuda/lifecycle/gpu_context.h"
#include "lib/cuda/tracking/blocks.h"
#include "lib/runtime/settings.h"

#include <stdio.h>

ebb_gpu ebb_the_gpus[EBB_MAX_GPUS];

CUresult ebb_context_of(CUstream stream, CUcontext *context) {
    bool implicit = !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
    CUresult result = implicit ? CUDA_ERROR_NOT_SUPPORTED : ebb_cu.cuStreamGetCtx(stream, context);
    return result == CUDA_ERROR_NOT_SUPPORTED ? ebb_cu.cuCtxGetCurrent(context) : result;
}

CUresult ebb_device_of(CUcontext context, CUdevice *device) {
    EBB_EACH_GPU (g, ebb_the_cuda.open)
        if (g->sync.context == context) {
            *device = g->device;
            return CUDA_SUCCESS;
        }
    return ebb_cu.cuCtxGetDevice_v2(device, context);
}

/* The GPUs that could hold an address. It takes no lock, and finds at most one under a runtime. */
static ebb_gpu_set gpus_bounding(uint64_t address) {
    ebb_gpu_set gpus = 0;
    EBB_EACH_GPU (g, ebb_the_cuda.open)
        gpus |= ebb_address_bounds_contain(&g->bounds, address) ? ebb_gpu_bit(g->device) : 0;
    return gpus;
}

ebb_gpu *ebb_gpu_lock_owner(uint64_t address, ebb_gpu_block **block) {
    EBB_EACH_GPU (g, gpus_bounding(address)) {
        ebb_gpu_lock(g);
        *block = ebb_gpu_find(g, address);
        if (*block)
            return g;
        ebb_gpu_unlock(g);
    }
    return NULL;
}

void ebb_gpu_note_usage(ebb_gpu *g, bool query_driver) {
    size_t free_bytes = 0, total_bytes = 0;
    if (query_driver && !g->captures.count) {
        ebb_context_guard guard = ebb_driver_enter(g->sync.context);
        if (!EBB_CU(cuMemGetInfo, &free_bytes, &total_bytes))
            free_bytes = total_bytes = 0;
        ebb_driver_leave(guard);
    }
    uint64_t used_bytes = total_bytes - free_bytes, held_bytes = g->cuda.vmm.held_bytes;
    if (ebb_the_cuda.running && used_bytes > held_bytes)
        g->stats->outside_bytes = EBB_MAX(g->stats->outside_bytes, used_bytes - held_bytes);
    if (ebb_the_cuda.recording)
        ebb_record_device_usage(g->device, held_bytes + (uint64_t)EBB_MAX(g->pool_bytes, 0),
                                (uint64_t)EBB_MAX(g->driver_bytes - g->pool_bytes, 0), used_bytes);
}

void ebb_gpu_note_fault(ebb_gpu *g) {
    CUresult sticky_error = ebb_driver_sticky_error();
    if (ebb_the_cuda.running && sticky_error && sticky_error != CUDA_ERROR_DEINITIALIZED)
        snprintf(g->stats->fault, sizeof g->stats->fault, "%s", ebb_driver_error(sticky_error));
}

/* A normal run does not synchronize: a kernel that never ends must not keep the program from
 * exiting. */
void ebb_gpu_at_exit(ebb_gpu *g) {
    ebb_gpu_lock(g);
    if (g->open && ebb_the_cuda.running) /* before the driver is torn down */
        ebb_host_page_alloc_stop(&g->cuda.host_pool.allocator);
    if (g->open && !g->captures.count) {
        ebb_context_guard guard = ebb_driver_enter(g->sync.context);
        if (ebb_settings_get()->recording || ebb_settings_get()->validating)
            EBB_CU(cuCtxSynchronize, );
        ebb_driver_leave(guard);
        ebb_gpu_note_usage(g, true);
        ebb_gpu_note_fault(g);
    }
    ebb_gpu_unlock(g);
}

ebb_gpu *ebb_gpu_for_device(int device) {
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (device >= EBB_MAX_GPUS && !atomic_flag_test_and_set(&warned))
        ebb_log("warning: only GPUs 0 to %d are looked after; the program's memory on others is "
                "neither recorded nor held to a budget",
                EBB_MAX_GPUS - 1);
    return device >= 0 && device < EBB_MAX_GPUS ? &ebb_the_gpus[device] : NULL;
}

bool ebb_gpu_ensure_open(ebb_gpu *g, CUcontext context) {
    ebb_error err;
    if (!g->open)
        ebb_cuda_start(false);
    if (!ebb_the_cuda.active || !(ebb_the_cuda.present & ebb_gpu_bit(g->device)))
        return false;
    if (!g->open && !g->closed && ebb_gpu_open(g, context, &err) != EBB_OK) {
        ebb_cuda_disable(&err);
        return false;
    }
    if (g->open && (!context || context == g->sync.context))
        return true;
    if (!g->warned)
        ebb_log("warning: only the first context used on GPU %d is looked after; the program's "
                "memory in others is neither recorded nor held to a budget",
                g->device);
    g->warned = true;
    return false;
}

void ebb_gpu_close(ebb_gpu *g) {
    ebb_autoplan_disable(&g->autoplan);
    ebb_gpu_lock(g);
    ebb_context_guard guard = ebb_driver_enter(g->sync.context);
    ebb_sync_drain(&g->sync);
    ebb_gpu_note_usage(g, true);
    ebb_gpu_note_fault(g);
    if (ebb_the_cuda.running) {
        ebb_runtime_free(&g->runtime);
        ebb_cuda_backend_close(&g->cuda);
        ebb_pending_uses_free(&g->pending);
    }
    ebb_the_cuda.open &= ~ebb_gpu_bit(g->device);
    g->open = false;
    g->closed = true;
    EBB_EACH (block, g->blocks)
        if (block->size_bytes)
            ebb_block_free(g, block);
    ebb_sync_close(&g->sync);
    ebb_driver_leave(guard);
    ebb_gpu_unlock(g);
    if (ebb_the_cuda.recording && ebb_the_cuda.interposed)
        ebb_cupti_flush();
}
