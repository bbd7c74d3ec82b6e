/* The runtime API's device queries and settings. */
#include "runtime.h"

cudaError_t cudaGetDeviceCount(int *count) {
    return DRIVER_WITHOUT_CONTEXT(cuDeviceGetCount, count);
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device) {
    return DRIVER_WITHOUT_CONTEXT(cuDeviceGetAttribute, value, (CUdevice_attribute)attr, device);
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device) {
    *prop = (struct cudaDeviceProp){.unifiedAddressing = 1, .canMapHostMemory = 1};
    TRY(DRIVER_WITHOUT_CONTEXT(cuDeviceGetName, prop->name, sizeof prop->name, device));
    TRY(DRIVER_WITHOUT_CONTEXT(cuDeviceTotalMem, &prop->totalGlobalMem, device));
    int shared_bytes[3];
    const struct {
        int *value;
        enum cudaDeviceAttr attribute;
    } fields[] = {
        {&prop->major, cudaDevAttrComputeCapabilityMajor},
        {&prop->minor, cudaDevAttrComputeCapabilityMinor},
        {&prop->multiProcessorCount, cudaDevAttrMultiProcessorCount},
        {&prop->warpSize, cudaDevAttrWarpSize},
        {&prop->maxThreadsPerBlock, cudaDevAttrMaxThreadsPerBlock},
        {&prop->maxThreadsPerMultiProcessor, cudaDevAttrMaxThreadsPerMultiProcessor},
        {&prop->maxBlocksPerMultiProcessor, cudaDevAttrMaxBlocksPerMultiprocessor},
        {&prop->maxThreadsDim[0], cudaDevAttrMaxBlockDimX},
        {&prop->maxThreadsDim[1], cudaDevAttrMaxBlockDimY},
        {&prop->maxThreadsDim[2], cudaDevAttrMaxBlockDimZ},
        {&prop->maxGridSize[0], cudaDevAttrMaxGridDimX},
        {&prop->maxGridSize[1], cudaDevAttrMaxGridDimY},
        {&prop->maxGridSize[2], cudaDevAttrMaxGridDimZ},
        {&prop->regsPerBlock, cudaDevAttrMaxRegistersPerBlock},
        {&prop->regsPerMultiprocessor, cudaDevAttrMaxRegistersPerMultiprocessor},
        {&prop->l2CacheSize, cudaDevAttrL2CacheSize},
        {&shared_bytes[0], cudaDevAttrMaxSharedMemoryPerBlock},
        {&shared_bytes[1], cudaDevAttrMaxSharedMemoryPerBlockOptin},
        {&shared_bytes[2], cudaDevAttrMaxSharedMemoryPerMultiprocessor},
    };
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        TRY(cudaDeviceGetAttribute(fields[i].value, fields[i].attribute, device));
    prop->sharedMemPerBlock = (size_t)shared_bytes[0];
    prop->sharedMemPerBlockOptin = (size_t)shared_bytes[1];
    prop->sharedMemPerMultiprocessor = (size_t)shared_bytes[2];
    return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *leastPriority, int *greatestPriority) {
    return DRIVER(cuCtxGetStreamPriorityRange, leastPriority, greatestPriority);
}

cudaError_t cudaDeviceCanAccessPeer(int *canAccessPeer, int device, int peerDevice) {
    return DRIVER_WITHOUT_CONTEXT(cuDeviceCanAccessPeer, canAccessPeer, device, peerDevice);
}

cudaError_t cudaDeviceEnablePeerAccess(int peerDevice, unsigned flags) {
    CUcontext peer;
    TRY(runtime_primary(peerDevice, &peer));
    return DRIVER(cuCtxEnablePeerAccess, peer, flags);
}

cudaError_t cudaDeviceSynchronize(void) {
#if CUDA_VERSION < 13000
    return DRIVER(cuCtxSynchronize, );
#else
    return RUNTIME_CALL("cuCtxSynchronize", __typeof__(cuCtxSynchronize_v2), 1, NULL);
#endif
}
