#include "lib/cuda/driver/kernel_info.h"

#include "base/kernel_names.h"
#include "lib/cuda/driver/driver.h"

enum { MOST_PARAMETER_BYTES = 32764 };

/* The driver cannot report the number of parameters; it is the first index that the driver rejects.
 * Returns that, or -1. */
static int list_parameters(ebb_kernel_info *kernel, void *handle, bool as_function) {
    kernel->parameters.count = 0;
    for (uint32_t number = 0; number <= MOST_PARAMETER_BYTES; number++) {
        size_t offset_bytes, size_bytes;
        CUresult result =
            as_function ? ebb_cu.cuFuncGetParamInfo(handle, number, &offset_bytes, &size_bytes)
                        : ebb_cu.cuKernelGetParamInfo(handle, number, &offset_bytes, &size_bytes);
        if (result != CUDA_SUCCESS)
            return result == CUDA_ERROR_INVALID_VALUE ? (int)number : -1;
        if (size_bytes >= sizeof(CUdeviceptr))
            EBB_PUSH(kernel->parameters, {number, (uint32_t)offset_bytes, (uint32_t)size_bytes});
    }
    return -1;
}

/* The cuFunc calls may reject a CUkernel, and the other way round. So a count of 0 is trusted only
 * if the same family of calls also knows the name, and the other family finds no parameters. */
static ebb_kernel_info describe(void *handle) {
    ebb_kernel_info kernel = {0};
    const char *name = NULL;
    bool named = ebb_cu.cuFuncGetName(&name, handle) == CUDA_SUCCESS;
    int count = list_parameters(&kernel, handle, true);
    kernel.known = count > 0 || (count == 0 && named);
    if (count <= 0) {
        const char *other = NULL;
        bool is_kernel = ebb_cu.cuKernelGetName(&other, handle) == CUDA_SUCCESS;
        count = list_parameters(&kernel, handle, false);
        kernel.known = count > 0 || (is_kernel ? count == 0 : kernel.known);
        name = is_kernel ? other : name;
        named |= is_kernel;
    }
    name = named && name ? name : "kernel";
    kernel.from_inductor = ebb_is_inductor_kernel(name);
    kernel.from_aten = ebb_is_aten_kernel(name);
    kernel.has_stale_slots = ebb_has_stale_slots(name);
    kernel.name = ebb_format("%.*s", EBB_NAME_BYTES, name);
    kernel.name_hash = ebb_hash_text(kernel.name, EBB_NAME_BYTES);
    return kernel;
}

const ebb_kernel_info *ebb_kernel_cache_get(ebb_kernel_cache *kernels, void *handle) {
    uint32_t index = ebb_map_get(&kernels->by_handle, (uintptr_t)handle);
    if (index == EBB_NONE) {
        index = (uint32_t)kernels->all.count;
        ebb_map_put(&kernels->by_handle, (uintptr_t)handle, index);
        EBB_PUSH(kernels->all, describe(handle));
    }
    return &kernels->all.at[index];
}

void ebb_kernel_cache_clear(ebb_kernel_cache *kernels) {
    EBB_EACH (kernel, kernels->all) {
        free(kernel->name);
        free(kernel->parameters.at);
    }
    kernels->all.count = 0;
    ebb_map_free(&kernels->by_handle);
}
