/* The gate that every launch, copy and set passes on its way to the driver. It finds the blocks in
 * the arguments, and outside a framework's op makes an op of the call on the GPU that runs it. */
#ifndef EBB_LIB_CUDA_LAUNCH_LAUNCH_HOOK_H
#define EBB_LIB_CUDA_LAUNCH_LAUNCH_HOOK_H

#include "lib/cuda/driver/driver.h"
#include "protocol/gpu.h"

#include <stddef.h>
#include <stdint.h>

typedef enum {
    EBB_LAUNCH_KERNEL,
    EBB_LAUNCH_TRANSFER,
    EBB_LAUNCH_GRAPH,
    EBB_LAUNCH_UNKNOWN, /* even its stream is */
} ebb_launch_kind;

typedef struct {
    ebb_launch_kind kind;
    const char *name; /* of the driver's function */
    CUstream stream;
    bool per_thread; /* what a NULL stream means */

    void *function, **parameters, **extra; /* of a kernel */
    struct {
        const void *bytes;
        size_t size_bytes;
        bool sure; /* each word is an address that will be used, and not a struct's leftovers */
    } operands[2];

    /* Set by ebb_launch_begin. */
    CUcontext context; /* the stream's */
    CUdevice device;
    ebb_gpu_set counted, own_ops, peer_gpus; /* the last are those where it is a guest */
    ebb_gpu_set unknown_use;                 /* where it may be using any block */
    bool after_reuse; /* it must not start before the kernel ahead of it has ended */
} ebb_gpu_launch;

/* If the first gives CUDA_SUCCESS, call the driver and then the second. */
CUresult ebb_launch_begin(ebb_gpu_launch *work);
void ebb_launch_end(const ebb_gpu_launch *work);

#endif
