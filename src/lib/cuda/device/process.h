/* The CUDA state that a process's GPUs share, which is read without a lock. Each GPU has its own
 * lock, so that waiting for one GPU never holds up work on another. */
#ifndef EBB_LIB_CUDA_DEVICE_PROCESS_H
#define EBB_LIB_CUDA_DEVICE_PROCESS_H

#include "ebbtide/cuda.h"
#include "lib/cuda/device/address_bounds.h"
#include "protocol/gpu.h"

#include <stdatomic.h>

enum {
    EBB_MODE_RECORD = 1,   /* for `ebbtide record`, or for auto-planning */
    EBB_MODE_ALLOCATE = 2, /* under a plan or a budget */
};

typedef struct {
    _Atomic unsigned mode; /* 0 if there is nothing to do, as in a forked child */
    _Atomic bool started;  /* the driver has been initialised and loaded */
    bool framework;        /* blocks come through the API, and not from the driver's allocations */
    bool interposed;       /* every launch is seen */
    ebb_cuda_origin (*origin)(void); /* the framework's, or NULL */

    _Atomic ebb_gpu_set present, open; /* the GPUs that exist, and those in use */
    _Atomic ebb_gpu_set recomputing;   /* those that have had a plan that replays ops */
    _Atomic int first;                 /* the first to have been opened, or -1 */
    ebb_address_bounds bounds;         /* of the blocks of all GPUs */
    ebb_address_bounds pinned;         /* of the host memory that the program has pinned */
    _Atomic bool foreign_graphs;       /* some graph has captured a foreign launch */
    _Atomic bool built_graphs; /* some graph was built node by node, so its blocks are unknown */
    _Atomic bool waits_for_values; /* some stream has waited for a value in memory */
    _Atomic unsigned unloads;      /* counts module unloads, which invalidate kernel handles */
} ebb_cuda_process;

extern ebb_cuda_process ebb_the_cuda;

/* The mode is for entry points, which run before a GPU is known or open. Code that has an open GPU
 * asks its session instead. */

static inline bool ebb_cuda_is_active(void) {
    return ebb_the_cuda.mode;
}

static inline bool ebb_cuda_records(void) {
    return ebb_the_cuda.mode & EBB_MODE_RECORD;
}

/* Whether blocks come from our runtimes. */
static inline bool ebb_cuda_allocates(void) {
    return ebb_the_cuda.mode & EBB_MODE_ALLOCATE;
}

/* Whether blocks come from the driver or a framework's pool, and we only record them. */
static inline bool ebb_cuda_only_records(void) {
    return ebb_the_cuda.mode == EBB_MODE_RECORD;
}

static inline bool ebb_cuda_uses_cupti(void) {
    return ebb_cuda_records() && ebb_the_cuda.interposed;
}

static inline ebb_gpu_set ebb_gpus_with_runtime(void) {
    return ebb_cuda_allocates() ? ebb_the_cuda.open : 0;
}

#endif
