/* The library's state for a GPU, which the interposer and the framework API share. */
#ifndef EBB_CUDA_GPU_H
#define EBB_CUDA_GPU_H

#include "cuda/backend.h"
#include "cuda/index.h"
#include "cuda/kernels.h"
#include "record/device.h"
#include "runtime/pilot.h"

#include <pthread.h>

typedef struct {
    uint64_t address, size_bytes; /* a size of 0 marks an unused record */
    ebb_stream_set streams;       /* on which it may be in use */
    uint64_t met_in;              /* the last op that used it */
    uint32_t worked_on;           /* the stream of its first kernel, by number; or EBB_NONE */
    bool served;                  /* by the runtime, and not by the driver or a framework's pool */
    bool named, kept, shared, captured, anchored;
} ebb_gpu_block;

typedef EBB_VEC(uint32_t) ebb_block_list;

typedef struct {
    CUstream stream; /* that began it */
    pthread_t thread;
} ebb_capture;

typedef struct {
    CUcontext owner;
    CUdevice peer;
} ebb_peer_access;

typedef struct {
    _Atomic bool active;  /* recording or running; off in a forked child */
    _Atomic bool started; /* the driver has been initialised and loaded */
    _Atomic bool open;    /* the device has been chosen */
    bool recording, running;
    bool framework;  /* blocks come through the API, and not from the driver's allocations */
    bool interposed; /* every launch is seen */
    bool swaps;      /* the plan has some */
    bool aliases;    /* it gives some pages several addresses */
    bool closed;     /* its context has been destroyed */

    pthread_mutex_t lock; /* for all below */
    CUdevice device;
    uint64_t total_bytes; /* its memory */
    bool primary;         /* the context is the device's */
    ebb_order order;      /* which holds the context */
    ebb_cuda_backend cuda;
    ebb_runtime runtime;
    ebb_pilot pilot;
    _Atomic bool steer_due;
    char name[128];
    uint64_t granule_bytes;
    ebb_link link; /* as measured, if recording */
    ebb_summary *summary;
    ebb_kernels kernels;
    uint64_t op_count, step_count;

    ebb_index index;
    EBB_VEC(ebb_gpu_block) blocks; /* from 1 */
    ebb_block_list unused, kept;
    EBB_VEC(ebb_extent) due;      /* blocks that the runtime has yet to hear this op uses */
    ebb_stream_set blind_streams; /* have had work that could be using any block */

    EBB_VEC(ebb_peer_access) peers; /* granted, and not yet applied */

    EBB_VEC(ebb_capture) captures;
    EBB_VEC(ebb_gpu_block) deferred;
    ebb_block_list captured;
    bool built_graphs; /* node by node, so what they use is unknown */

    int64_t pool_bytes, driver_bytes; /* a framework's pool is among the driver's bytes */
} ebb_gpu;

extern ebb_gpu ebb_the_gpu;

/* Reads the settings, once. Returns `active`. */
bool ebb_gpu_wake(void);

/* The interposer has seen cuInit succeed. */
void ebb_gpu_initialised(void);

/* Whether blocks in this context are ours to look after; the first to be asked about is. With a
 * NULL context, the device's current or primary one is meant. Under the lock. */
bool ebb_gpu_adopt(ebb_gpu *gpu, CUcontext context, int device);

/* Before our context is destroyed: everything is let go. Not under the lock. */
void ebb_gpu_close(ebb_gpu *gpu);

/* Records the bytes in use; with `asking`, the whole device's too. */
void ebb_gpu_note_usage(ebb_gpu *gpu, bool asking);

/* The entry in gpu->order of a stream of the calling thread's, as an entry point that takes NULL
 * for the legacy stream, or for the thread's own, means it. */
uint32_t ebb_gpu_stream(ebb_gpu *gpu, CUcontext context, CUstream stream, bool per_thread);

static inline ebb_gpu *ebb_gpu_lock(void) {
    pthread_mutex_lock(&ebb_the_gpu.lock);
    return &ebb_the_gpu;
}

static inline void ebb_gpu_unlock(ebb_gpu *gpu) {
    pthread_mutex_unlock(&gpu->lock);
}

/* Where the runtime has a block that it served. */
static inline ebb_extent ebb_gpu_extent(const ebb_gpu *gpu, const ebb_gpu_block *block) {
    return (ebb_extent){block->address - gpu->cuda.space.base, block->size_bytes};
}

static inline ebb_gpu_block *ebb_gpu_find(const ebb_gpu *gpu, uint64_t address) {
    uint32_t number = ebb_index_find(&gpu->index, address);
    ebb_gpu_block *block = number ? &gpu->blocks.at[number] : NULL;
    return block && address - block->address < block->size_bytes ? block : NULL;
}

#endif
