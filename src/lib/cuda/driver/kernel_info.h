/* A cache of what the driver reports about each kernel: its name and the layout of its
 * parameters. */
#ifndef EBB_LIB_CUDA_DRIVER_KERNEL_INFO_H
#define EBB_LIB_CUDA_DRIVER_KERNEL_INFO_H

#include "base/alloc.h"
#include "base/hash_map.h"

#include <stdbool.h>

/* Only parameters large enough to hold a pointer are listed. */
typedef struct {
    uint32_t number, offset_bytes, size_bytes;
} ebb_kernel_param;

typedef struct {
    char *name;
    uint64_t name_hash;
    bool known;                                     /* the driver described its parameters */
    bool from_inductor, from_aten, has_stale_slots; /* judged from its name */
    EBB_VEC(ebb_kernel_param) parameters;
} ebb_kernel_info;

typedef struct {
    ebb_map by_handle;
    EBB_VEC(ebb_kernel_info) all;
} ebb_kernel_cache;

/* The handle is a CUfunction or a CUkernel. The result is valid until the next call. */
const ebb_kernel_info *ebb_kernel_cache_get(ebb_kernel_cache *kernels, void *handle);

/* Call when a module is unloaded, since its handles may be reused. */
void ebb_kernel_cache_clear(ebb_kernel_cache *kernels);

#endif
