#include "lib/cuda/device/context_lookup.h"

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
    return ebb_driver_device_of(context, device) ? CUDA_SUCCESS : ebb_driver_last().result;
}
