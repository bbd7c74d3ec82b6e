/* The library's state for each GPU, shared by the interposer and the framework API.
 *
 * Locks are taken in the order of device numbers: a thread that waits for one holds none of a later
 * device's. */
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
    uint64_t last_op;             /* the number of the last op that used it */
    uint32_t first_kernel_stream; /* a stream's number, or EBB_NONE */
    bool from_runtime;            /* and not from the driver or a framework's pool */
    bool declared, kept, multi_stream, captured, swap_disabled;
    bool peer_accessed; /* another GPU has used it */
    bool scanned; /* found in a foreign kernel's arguments; or a copy's, if the plan trusts the scan
                   */
    bool scan_recorded;             /* the recording marks it as scanned */
    bool escape_recorded;           /* there has been a foreign launch since it escaped */
    uint32_t escaped_at;            /* its position in the GPU's `escaped`, from 1; or 0 */
    bool has_earlier_uses;          /* they are in gpu->pending.blocks */
    uint8_t used_on;                /* the stream bit of its latest use */
    uint16_t allocated_on;          /* the entry of its stream, if any */
    uint64_t used_at, allocated_at; /* by the stream tracker's clock; 0 if unused so far */
};

typedef EBB_VEC(uint32_t) ebb_block_list;

typedef struct {
    CUstream stream; /* that began it */
    pthread_t thread;
} ebb_capture;

typedef struct ebb_gpu_thread ebb_gpu_thread;

struct ebb_gpu {
    CUdevice device;
    _Atomic ebb_gpu_set peers; /* GPUs that the program has given access to its memory */
    ebb_address_bounds bounds;
    _Atomic bool has_captured;      /* a graph has captured one of its blocks */
    _Atomic bool has_escaped;       /* `escaped` is not empty */
    _Atomic bool knows_results;     /* at its last allocation it was on plan, and not recording */
    _Atomic bool autoplan_due;      /* poll auto-planning once the lock is free */
    _Atomic bool active_since_step; /* it has had an op or a new block */
    ebb_gpu_thread *_Atomic step_thread; /* the live thread that last used it and ended a step */
    ebb_stream_call *_Atomic deferred_calls; /* made without the lock, newest first */

    pthread_mutex_t lock; /* for all below */
    bool open;            /* it is in use, and its context is fixed */
    bool closed;          /* that context has been destroyed */
    bool warned;          /* about a second context */
    bool plan_swaps;      /* the plan swaps some block */
    bool has_aliases;     /* a plan has mapped some frames at several addresses */
    bool primary;         /* the context is the device's primary one */
    uint64_t total_bytes; /* of device memory */
    ebb_stream_sync sync; /* also holds the context */
    ebb_pending_uses pending;
    ebb_user_event *events; /* a hash table, made when first needed */
    ebb_cuda_backend cuda;
    ebb_runtime runtime;
    ebb_autoplan autoplan;
    char name[128];
    uint64_t granularity_bytes;
    ebb_link link; /* the measured PCIe bandwidth, if recording */
    ebb_run_stats *stats;
    uint64_t op_count, step_count;

    ebb_block_index index;
    uint32_t *block_cache;         /* block numbers, by a hash of the address */
    EBB_VEC(ebb_gpu_block) blocks; /* numbered from 1 */
    ebb_block_list unused, kept, escaped;
    EBB_VEC(ebb_extent) to_fetch;       /* the op's blocks, not yet passed to the runtime */
    ebb_stream_set unknown_use_streams; /* have had work that could use any block */

    EBB_VEC(ebb_capture) captures; /* on any GPU, since a capture may forbid calls on all */
    EBB_VEC(ebb_gpu_block) deferred_frees;
    ebb_block_list captured;

    int64_t pool_bytes, driver_bytes; /* the second includes a framework's pool */
    ebb_map allocations, handles;     /* sizes in alignment units, when recording */
};

extern ebb_gpu ebb_the_gpus[EBB_MAX_GPUS];

/* Loops over a set of GPUs in order. `break` acts as `continue`. */
#define EBB_EACH_GPU(g, set)                                                                       \
    for (ebb_gpu_set left_##g = (set); left_##g; left_##g &= left_##g - 1)                         \
        for (ebb_gpu * (g) = &ebb_the_gpus[__builtin_ctz(left_##g)], *once_##g = (g); once_##g;    \
             once_##g = NULL)

/* NULL for a device number that is out of range, with a warning if it is too high. */
ebb_gpu *ebb_gpu_for_device(int device);

/* The context of a stream. For a default stream that is the current context, which may be NULL. */
CUresult ebb_context_of(CUstream stream, CUcontext *context);
CUresult ebb_device_of(CUcontext context, CUdevice *device);

/* Locks and returns the GPU that has a block at this address; or returns NULL. */
ebb_gpu *ebb_gpu_lock_owner(uint64_t address, ebb_gpu_block **block);

/* Opens the GPU on first use, and returns whether this is the context that we handle there: the
 * first one used. NULL means the device's current or primary context. Call under the GPU's lock. */
bool ebb_gpu_ensure_open(ebb_gpu *gpu, CUcontext context);

/* Releases everything, before the GPU's context is destroyed. Takes the lock. */
void ebb_gpu_close(ebb_gpu *gpu);
void ebb_gpu_at_exit(ebb_gpu *gpu);

/* Records the bytes in use; with `query_driver`, those of the whole device too. */
void ebb_gpu_note_usage(ebb_gpu *gpu, bool query_driver);
void ebb_gpu_note_fault(ebb_gpu *gpu);

/* The entry in gpu->sync for a stream, as the calling thread names it. */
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

/* The block's place in the runtime's address range. */
static inline ebb_extent ebb_gpu_extent(const ebb_gpu *gpu, const ebb_gpu_block *block) {
    return (ebb_extent){block->address - gpu->cuda.vmm.base, block->size_bytes};
}

/* Whether its plan may swap scanned blocks. */
static inline bool ebb_gpu_trusts_scan(const ebb_gpu *gpu) {
    return gpu->plan_swaps && gpu->runtime.plan->swaps_scanned;
}

enum { EBB_BLOCK_CACHE_BITS = 16 };

/* Steps repeat their addresses, so the block last found at an address is tried before the index. */
static inline uint32_t *ebb_gpu_cached_block(const ebb_gpu *gpu, uint64_t address) {
    return &gpu->block_cache[address * EBB_ROLLING_HASH_BASE >> (64 - EBB_BLOCK_CACHE_BITS)];
}

/* Call before ebb_gpu_find when looking up several addresses. The GPU must have blocks. */
static inline void ebb_gpu_prefetch(const ebb_gpu *gpu, uint64_t address) {
    __builtin_prefetch(&gpu->blocks.at[*ebb_gpu_cached_block(gpu, address)], 1);
}

static inline ebb_gpu_block *ebb_gpu_find(const ebb_gpu *gpu, uint64_t address) {
    if (!gpu->blocks.count)
        return NULL;
    uint32_t *cached = ebb_gpu_cached_block(gpu, address);
    ebb_gpu_block *block = &gpu->blocks.at[*cached];
    if (address - block->address < block->size_bytes)
        return block;
    block = &gpu->blocks.at[ebb_block_index_find(&gpu->index, address)];
    if (address - block->address >= block->size_bytes)
        return NULL;
    *cached = (uint32_t)(block - gpu->blocks.at);
    return block;
}

#endif
