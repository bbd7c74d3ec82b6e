/* Hooks for the driver functions that make textures and tensor maps. These hide an address from the
 * scan of a kernel's arguments, so the block under it is never swapped. */
#include "ebbtide/cuda.h"
#include "lib/cuda/device/thread_state.h"
#include "lib/cuda/interpose/hooks.h"

CUresult ebb_on_tensor_map(const ebb_hook *hook, ebb_word *a) {
    if (ebb_current_origin() == EBB_CUDA_FOREIGN) /* otherwise the op declares the block */
        ebb_cuda_keep((const void *)a[__builtin_ctz(hook->addresses)]);
    return ebb_forward(hook, a);
}

CUresult ebb_on_texture_object(const ebb_hook *hook, ebb_word *a) {
    const CUDA_RESOURCE_DESC *resource = (const CUDA_RESOURCE_DESC *)a[1];
    if (resource && resource->resType == CU_RESOURCE_TYPE_LINEAR)
        ebb_cuda_keep((const void *)(uintptr_t)resource->res.linear.devPtr);
    if (resource && resource->resType == CU_RESOURCE_TYPE_PITCH2D)
        ebb_cuda_keep((const void *)(uintptr_t)resource->res.pitch2D.devPtr);
    return ebb_forward(hook, a);
}

CUresult ebb_on_texture_reference(const ebb_hook *hook, ebb_word *a) {
    ebb_cuda_keep((const void *)a[2]);
    return ebb_forward(hook, a);
}
