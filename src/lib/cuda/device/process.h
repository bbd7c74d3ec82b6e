/* The CUDA state that a process's GPUs share, which is read without a lock. Each GPU has its own
 * lock, so that waiting for one GPU never holds up work on another. */
#ifndef EBB_LIB_CUDA_DEVICE_PROCESS_H
#define EBB_LIB_CUDA_DEVICE_PROCESS_H

#include "ebbtide/cuda.h"
#include "lib/cuda/device/address_bounds.h"
#include "protocol/gpu.h"

#include <stdatomic.h>

typedef struct {
    _Atomic bool active;  /* recording or running; off in a forked child */
    _Atomic bool started; /* the driver has been initialised and loaded */
    bool recording, running;
    bool framework;  /* blocks come through the API, and not from the driver's allocations */
    bool interposed; /* every launch is seen */
    ebb_cuda_origin (*origin)(void); /* the framework's, or NULL */

    _Atomic ebb_gpu_set present, open; /* the GPUs that exist, and those in use */
    _Atomic int first;                 /* the first to have been opened, or -1 */
    ebb_address_bounds bounds;
    ebb_address_bounds pinned;   /* of the host memory that the program has pinned */
    _Atomic bool foreign_graphs; /* some graph has captured a foreign launch */
    _Atomic bool built_graphs;   /* some graph was built node by node, so its blocks are unknown */
    _Atomic unsigned unloads;    /* counts module unloads, which invalidate kernel handles */
} ebb_cuda_process;

extern ebb_cuda_process ebb_the_cuda;

#endif
