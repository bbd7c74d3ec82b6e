/* The description of one call that queues work on a GPU: a kernel launch, a copy, a memset or a
 * graph launch. */
#ifndef EBB_LIB_CUDA_LAUNCH_LAUNCH_H
#define EBB_LIB_CUDA_LAUNCH_LAUNCH_H

#include "protocol/gpu.h"

#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>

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
        bool is_direct_arg; /* every word is a live address, unlike a struct's
                             */
    } operands[2];
    bool lists_destinations; /* it writes only the blocks that hold these addresses */
    const void *destinations;
    size_t destination_count;

    /* Set by ebb_launch_begin. */
    CUcontext context; /* the stream's */
    CUdevice device;
    ebb_gpu_set counted;     /* GPUs where it is counted as in progress */
    ebb_gpu_set own_ops;     /* where it is an op by itself */
    ebb_gpu_set peer_gpus;   /* where it is peer access */
    ebb_gpu_set unknown_use; /* where it may use any block */
    bool after_reuse;        /* it must not start before the previous kernel has ended */
} ebb_gpu_launch;

#endif
