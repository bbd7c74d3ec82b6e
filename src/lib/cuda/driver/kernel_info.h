/* What the driver says of each kernel: its name, and where its parameters lie. */
#ifndef EBB_LIB_CUDA_DRIVER_KERNEL_INFO_H
#define EBB_LIB_CUDA_DRIVER_KERNEL_INFO_H

#include "base/alloc.h"
#include "base/hash_map.h"
#include "lib/cuda/driver/driver.h"

/* Only those that are large enough for a pointer are kept. */
typedef struct {
    uint32_t number, offset_bytes, size_bytes;
} ebb_parameter;

typedef struct {
    char *name;
    uint64_t name_hash;
    bool known;                                     /* whether the parameters are */
    bool from_inductor, from_aten, has_stale_slots; /* as base/kernel_names.h tells them */
    EBB_VEC(ebb_parameter) parameters;
} ebb_kernel;

typedef struct {
    ebb_map by_handle;
    EBB_VEC(ebb_kernel) all;
} ebb_kernels;

/* The handle is a CUfunction or a CUkernel. The result is valid until the next call. */
const ebb_kernel *ebb_kernel_of(ebb_kernels *kernels, void *handle);

/* Handles may be used again once a module is unloaded. */
void ebb_kernels_forget(ebb_kernels *kernels);

#endif
