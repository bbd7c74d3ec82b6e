/* The runtime API's allocations, copies and memsets. */
/* With unified addresses, the driver knows the direction of a copy. */
#include "runtime.h"

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    return DRIVER(cuMemGetInfo, free, total);
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    *devPtr = NULL;
    return size ? DRIVER(cuMemAlloc, (CUdeviceptr *)devPtr, size) : cudaSuccess;
}

/* Both frees wait for the device, and torch counts on it. */
cudaError_t cudaFree(void *devPtr) {
    TRY(cudaDeviceSynchronize());
    return devPtr ? DRIVER(cuMemFree, (CUdeviceptr)devPtr) : cudaSuccess;
}

cudaError_t cudaFreeHost(void *ptr) {
    TRY(cudaDeviceSynchronize());
    return ptr ? DRIVER(cuMemFreeHost, ptr) : cudaSuccess;
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned flags) {
    return DRIVER(cuMemHostAlloc, pHost, size, flags);
}

cudaError_t cudaHostRegister(void *ptr, size_t size, unsigned flags) {
    return DRIVER(cuMemHostRegister, ptr, size, flags);
}

cudaError_t cudaHostUnregister(void *ptr) {
    return DRIVER(cuMemHostUnregister, ptr);
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *ptr) {
    *attributes = (struct cudaPointerAttributes){0};
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                   CU_POINTER_ATTRIBUTE_DEVICE_POINTER};
    void *answers[] = {&attributes->type, &attributes->device, &attributes->devicePointer};
    return DRIVER(cuPointerGetAttributes, 3, asked, answers, (CUdeviceptr)ptr);
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind) {
    (void)kind;
    return DRIVER(cuMemcpy, (CUdeviceptr)dst, (CUdeviceptr)src, count);
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    (void)kind;
    return DRIVER(cuMemcpyAsync, (CUdeviceptr)dst, (CUdeviceptr)src, count, stream);
}

cudaError_t cudaMemcpyPeerAsync(void *dst, int dstDevice, const void *src, int srcDevice,
                                size_t count, cudaStream_t stream) {
    CUcontext to, from;
    TRY(runtime_primary(dstDevice, &to));
    TRY(runtime_primary(srcDevice, &from));
    return DRIVER(cuMemcpyPeerAsync, (CUdeviceptr)dst, to, (CUdeviceptr)src, from, count, stream);
}

cudaError_t cudaMemcpy2DAsync(void *dst, size_t dpitch, const void *src, size_t spitch,
                              size_t width, size_t height, enum cudaMemcpyKind kind,
                              cudaStream_t stream) {
    (void)kind;
    CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .srcDevice = (CUdeviceptr)src,
                          .srcPitch = spitch,
                          .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .dstDevice = (CUdeviceptr)dst,
                          .dstPitch = dpitch,
                          .WidthInBytes = width,
                          .Height = height};
    return DRIVER(cuMemcpy2DAsync, &copy, stream);
}

cudaError_t cudaMemset(void *devPtr, int value, size_t count) {
    return DRIVER(cuMemsetD8, (CUdeviceptr)devPtr, (unsigned char)value, count);
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    return DRIVER(cuMemsetD8Async, (CUdeviceptr)devPtr, (unsigned char)value, count, stream);
}
