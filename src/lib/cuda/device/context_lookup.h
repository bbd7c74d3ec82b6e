/* Finding which context, and so which GPU, a stream belongs to. */
#ifndef EBB_LIB_CUDA_DEVICE_CONTEXT_LOOKUP_H
#define EBB_LIB_CUDA_DEVICE_CONTEXT_LOOKUP_H

#include "lib/cuda/device/gpu.h"
#include "lib/cuda/device/process.h"

/* The context of a stream. For a default stream that is the current context, which may be NULL. */
CUresult ebb_context_of(CUstream stream, CUcontext *context);

CUresult ebb_device_of(CUcontext context, CUdevice *device);

/* The context of a framework's stream. Querying the driver at every op would be slow, so it is done
 * only if there are several GPUs. Call under the GPU's lock. */
static inline CUcontext ebb_gpu_stream_context(const ebb_gpu *g, void *stream) {
    CUcontext context = NULL;
    if (ebb_the_cuda.present == 1 || !stream || stream == CU_STREAM_LEGACY ||
        stream == CU_STREAM_PER_THREAD)
        return g->sync.context;
    EBB_EACH (known, g->sync.tracker.streams)
        if (known->key.handle == stream)
            return known->key.context;
    if (!EBB_CU(cuStreamGetCtx, stream, &context) &&
        ebb_driver_last().result != CUDA_ERROR_NOT_SUPPORTED && g->session.has_runtime)
        ebb_driver_abort("find which GPU a stream is on");
    return context ? context : g->sync.context;
}

static inline bool ebb_gpu_is_peer_context(const ebb_gpu *g, CUcontext context) {
    CUdevice device;
    return context != g->sync.context &&
           (ebb_device_of(context, &device) != CUDA_SUCCESS || device != g->device);
}

#endif
