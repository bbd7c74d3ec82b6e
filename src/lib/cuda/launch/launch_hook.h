/* Runs around every kernel launch, copy and memset. It finds the blocks in the arguments, makes
 * them resident and adds the stream waits that they need. Outside a framework's op, the launch
 * becomes an op of its own on the GPU that runs it. */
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
    EBB_LAUNCH_UNKNOWN, /* even its stream is unknown */
} ebb_launch_kind;

typedef struct {
    ebb_launch_kind kind;
    const char *name; /* of the driver function */
    CUstream stream;
    bool per_thread; /* a NULL stream means the per-thread stream */

    void *function, **parameters, **extra; /* of a kernel */
    struct {
        const void *bytes;
        size_t size_bytes;
        bool is_direct_arg; /* each word is an address that will be used, not a stale struct member
                             */
    } operands[2];

    /* Set by ebb_launch_begin. */
    CUcontext context; /* the stream's */
    CUdevice device;
    ebb_gpu_set counted, own_ops,
        peer_gpus; /* GPUs where it is counted as in progress, is its own op, or is peer access */
    ebb_gpu_set unknown_use; /* GPUs where it may use any block */
    bool after_reuse;        /* it must not start before the previous kernel has ended */
} ebb_gpu_launch;

/* If the first returns CUDA_SUCCESS, call the driver and then the second. */
CUresult ebb_launch_begin(ebb_gpu_launch *launch);
void ebb_launch_end(const ebb_gpu_launch *launch);

#endif
