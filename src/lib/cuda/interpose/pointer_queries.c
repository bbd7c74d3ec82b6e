/* Hooks for queries about an address in one of the runtime's blocks. The driver would describe the
 * page under it, which may be in host memory or unmapped until the block's next launch. */
#include "ebbtide/cuda.h"
#include "lib/cuda/device/block_lookup.h"
#include "lib/cuda/interpose/hooks.h"

CUresult ebb_on_address_range(const ebb_hook *hook, ebb_word *a) {
    void *block;
    size_t size_bytes = ebb_cuda_find((const void *)a[2], &block);
    if (!size_bytes)
        return ebb_forward(hook, a);
    if (a[0])
        *(CUdeviceptr *)a[0] = (uintptr_t)block;
    if (a[1])
        *(size_t *)a[1] = size_bytes;
    return CUDA_SUCCESS;
}

/* Returns whether it has answered. */
static bool answer(CUdeviceptr address, CUpointer_attribute attribute, void *value) {
    void *block;
    size_t size_bytes = value ? ebb_cuda_find((const void *)(uintptr_t)address, &block) : 0;
    const ebb_gpu *g = size_bytes ? ebb_gpu_that_allocated(address) : NULL;
    if (!g)
        return false;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)value = address;
        return true;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = CU_MEMORYTYPE_DEVICE;
        return true;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = g->device;
        return true;
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = g->sync.context;
        return true;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)value = (uintptr_t)block;
        return true;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = size_bytes;
        return true;
    default:
        return false;
    }
}

CUresult ebb_on_pointer_attribute(const ebb_hook *hook, ebb_word *a) {
    return answer(a[2], (CUpointer_attribute)a[1], (void *)a[0]) ? CUDA_SUCCESS
                                                                 : ebb_forward(hook, a);
}

CUresult ebb_on_pointer_attributes(const ebb_hook *hook, ebb_word *a) {
    CUresult result = ebb_forward(hook, a);
    for (unsigned i = 0; result == CUDA_SUCCESS && i < (unsigned)a[0]; i++)
        answer(a[3], ((const CUpointer_attribute *)a[1])[i], ((void **)a[2])[i]);
    return result;
}
