/* The library's state for each GPU, which the interposer and the framework API share. Whoever
 * waits for a lock holds none of a later device's. */
#ifndef EBB_LIB_CUDA_DEVICE_GPU_H
#define EBB_LIB_CUDA_DEVICE_GPU_H

#include "lib/autoplan/autoplan.h"
#include "lib/cuda/backend/backend.h"
#include "lib/cuda/backend/busy_pages.h"
#include "lib/cuda/device/block_index.h"
#include "lib/cuda/device/process.h"
#include "lib/cuda/interpose/event_hooks.h"
#include "lib/recorder/gpu_events.h"

#include <pthread.h>

struct ebb_gpu_block {
    uint64_t address, size_bytes; /* a size of 0 marks an unused record */
    ebb_stream_set streams;       /* on which it may be in use */
    uint64_t last_op;             /* the last op that used it */
    uint32_t first_kernel_stream; /* the stream of its first kernel, by number; or EBB_NONE */
    bool from_runtime;            /* by the runtime, and not by the driver or a framework's pool */
    bool declared, kept, multi_stream, captured, swap_disabled;
    bool peer_accessed; /* another GPU has used it */
    bool scanned; /* a foreign kernel has been given it; or a copy, if the plan trusts the scan */
    bool scan_recorded;             /* the recording calls it scanned */
    bool escape_recorded;           /* a foreign launch has come since it escaped */
    uint32_t escaped_at;            /* its place in the GPU's `escaped`, from 1; or 0 */
    bool has_earlier_uses;          /* it has uses in gpu->pending, beside the latest */
    uint8_t used_on;                /* the bit of that one's stream */
    uint16_t allocated_on;          /* the entry of the stream that it was allocated on, if any */
    uint64_t used_at, allocated_at; /* by the timeline's clock; the first is 0 before any use */
};

typedef EBB_VEC(uint32_t) ebb_block_list;

typedef struct {
    CUstream stream; /* that began it */
    pthread_t thread;
} ebb_capture;

typedef struct ebb_gpu_thread ebb_gpu_thread;

struct ebb_gpu {
    CUdevice device;
    _Atomic ebb_gpu_set peers; /* that the program has let use its memory */
    ebb_address_bounds bounds;
    _Atomic bool has_captured;      /* a graph has captured one of its blocks */
    _Atomic bool has_escaped;       /* `escaped` is not empty */
    _Atomic bool knows_results;     /* at its last allocation it was on plan, and not recording */
    _Atomic bool autoplan_due;      /* the pilot wants a turn, once the lock is free */
    _Atomic bool active_since_step; /* it has had an op or a new block since its last mark */
    ebb_gpu_thread *_Atomic step_thread; /* the last to mark it as its own, while that one lives */
    ebb_stream_call *_Atomic deferred_calls; /* made without the lock, newest first */

    pthread_mutex_t lock; /* for all below */
    bool open;            /* it has been used, and its context is fixed */
    bool closed;          /* that has been destroyed */
    bool warned;          /* of another context */
    bool plan_swaps;      /* the plan has some */
    bool has_aliases;     /* it gives some pages several addresses */
    bool primary;         /* the context is the device's */
    uint64_t total_bytes; /* its memory */
    ebb_stream_sync sync; /* which holds the context */
    ebb_pending_uses pending;
    ebb_user_event *events; /* a hash table, made when first needed */
    ebb_cuda_backend cuda;
    ebb_runtime runtime;
    ebb_autoplan autoplan;
    char name[128];
    uint64_t granularity_bytes;
    ebb_link link; /* as measured, if recording */
    ebb_run_stats *summary;
    uint64_t op_count, step_count;

    ebb_block_index index;
    uint32_t *block_cache;         /* by a hash of an address; see ebb_gpu_cached_block */
    EBB_VEC(ebb_gpu_block) blocks; /* from 1 */
    ebb_block_list unused, kept, escaped;
    EBB_VEC(ebb_extent) to_fetch;       /* blocks that the runtime has yet to hear this op uses */
    ebb_stream_set unknown_use_streams; /* have had work that could be using any block */

    EBB_VEC(ebb_capture) captures; /* on any GPU, since one may forbid calls on all */
    EBB_VEC(ebb_gpu_block) deferred_frees;
    ebb_block_list captured;

    int64_t pool_bytes, driver_bytes; /* a framework's pool is among the driver's bytes */
    ebb_map allocations, handles;     /* the latter, in units of the alignment, when recording */
};

extern ebb_gpu ebb_the_gpus[EBB_MAX_GPUS];

/* Visits a set in order. `break` is as `continue`. */
#define EBB_EACH_GPU(g, set)                                                                       \
    for (ebb_gpu_set left_##g = (set); left_##g; left_##g &= left_##g - 1)                         \
        for (ebb_gpu * (g) = &ebb_the_gpus[__builtin_ctz(left_##g)], *once_##g = (g); once_##g;    \
             once_##g = NULL)

/* NULL, with a warning if it could exist, for a device that has no record. */
ebb_gpu *ebb_gpu_for_device(int device);

/* The context of a stream, which for an implicit one is the current one, or NULL. */
CUresult ebb_context_of(CUstream stream, CUcontext *context);
CUresult ebb_device_of(CUcontext context, CUdevice *device);

/* The GPU with a block that holds an address, locked; or NULL. */
ebb_gpu *ebb_gpu_lock_owner(uint64_t address, ebb_gpu_block **block);

/* Whether blocks in this context of the GPU are ours to look after; the first to be asked about is.
 * With NULL, the device's current or primary one is meant. Under the lock. */
bool ebb_gpu_ensure_open(ebb_gpu *gpu, CUcontext context);

/* Before our context is destroyed, everything is let go; and at exit. Not under the lock. */
void ebb_gpu_close(ebb_gpu *gpu);
void ebb_gpu_at_exit(ebb_gpu *gpu);

/* Records the bytes in use; with `asking`, the whole device's too. */
void ebb_gpu_note_usage(ebb_gpu *gpu, bool asking);
void ebb_gpu_note_fault(ebb_gpu *gpu);

/* The entry in gpu->order of a stream of the calling thread's. */
static inline uint32_t ebb_gpu_stream(ebb_gpu *gpu, CUcontext context, CUstream stream,
                                      bool per_thread) {
    return ebb_sync_entry_for(&gpu->sync, ebb_stream_key_of(context, stream, per_thread), false);
}

static inline void ebb_gpu_lock(ebb_gpu *gpu) {
    pthread_mutex_lock(&gpu->lock);
    if (atomic_load_explicit(&gpu->deferred_calls, memory_order_relaxed))
        ebb_gpu_apply_deferred_calls(gpu);
}

static inline void ebb_gpu_unlock(ebb_gpu *gpu) {
    pthread_mutex_unlock(&gpu->lock);
}

/* Where the runtime has a block that it served. */
static inline ebb_extent ebb_gpu_extent(const ebb_gpu *gpu, const ebb_gpu_block *block) {
    return (ebb_extent){block->address - gpu->cuda.vmm.base, block->size_bytes};
}

/* Whether its plan may swap scanned blocks. */
static inline bool ebb_gpu_trusts_scan(const ebb_gpu *gpu) {
    return gpu->plan_swaps && gpu->runtime.plan->swaps_scanned;
}

enum { EBB_BLOCK_CACHE_BITS = 16 };

/* Steps repeat their addresses, so the block that one last led to is tried before the index. */
static inline uint32_t *ebb_gpu_cached_block(const ebb_gpu *gpu, uint64_t address) {
    return &gpu->block_cache[address * EBB_ROLLING_HASH_BASE >> (64 - EBB_BLOCK_CACHE_BITS)];
}

/* Ahead of ebb_gpu_find, where several addresses are to be looked up. There must be blocks. */
static inline void ebb_gpu_prefetch(const ebb_gpu *gpu, uint64_t address) {
    __builtin_prefetch(&gpu->blocks.at[*ebb_gpu_cached_block(gpu, address)], 1);
}

static inline ebb_gpu_block *ebb_gpu_find(const ebb_gpu *gpu, uint64_t address) {
    if (!gpu->blocks.count)
        return NULL;
    uint32_t *guess = ebb_gpu_cached_block(gpu, address);
    ebb_gpu_block *block = &gpu->blocks.at[*guess];
    if (address - block->address < block->size_bytes)
        return block;
    block = &gpu->blocks.at[ebb_block_index_find(&gpu->index, address)];
    if (address - block->address >= block->size_bytes)
        return NULL;
    *guess = (uint32_t)(block - gpu->blocks.at);
    return block;
}

#endif
