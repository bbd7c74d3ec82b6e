/* What the driver says of each kernel: its name, and where its parameters lie. */
#ifndef EBB_LIB_CUDA_DRIVER_KERNEL_INFO_H
#define EBB_LIB_CUDA_DRIVER_KERNEL_INFO_H

#include "base/alloc.h"
#include "base/hash_map.h"
#include "lib/cuda/driver/driver.h"

/* Only those that are large enough for a pointer are kept. */
typedef struct {
    uint32_t number, offset_bytes, size_bytes;
} ebb_kernel_param;

typedef struct {
    char *name;
    uint64_t name_hash;
    bool known;                                     /* whether the parameters are */
    bool from_inductor, from_aten, has_stale_slots; /* as base/kernel_names.h tells them */
    EBB_VEC(ebb_kernel_param) parameters;
} ebb_kernel_info;

typedef struct {
    ebb_map by_handle;
    EBB_VEC(ebb_kernel_info) all;
} ebb_kernel_cache;

/* The handle is a CUfunction or a CUkernel. The result is valid until the next call. */
const ebb_kernel_info *ebb_kernel_cache_get(ebb_kernel_cache *kernels, void *handle);

/* Handles may be used again once a module is unloaded. */
void ebb_kernel_cache_clear(ebb_kernel_cache *kernels);

#endif
