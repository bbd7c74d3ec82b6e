/* The library's state for each GPU, shared by the interposer and the framework API.
 *
 * Locks are taken in the order of device numbers: a thread that waits for one holds none of a later
 * device's. */
#ifndef EBB_LIB_CUDA_DEVICE_GPU_H
#define EBB_LIB_CUDA_DEVICE_GPU_H

#include "lib/cuda/device/address_bounds.h"
#include "lib/cuda/device/block.h"
#include "lib/cuda/device/block_index.h"
#include "lib/cuda/device/last_uses.h"
#include "lib/cuda/device/replay_state.h"
#include "lib/cuda/driver/stack_clearing.h"
#include "lib/cuda/memory/host_pool.h"
#include "lib/cuda/memory/vmm.h"
#include "lib/cuda/streams/user_events.h"
#include "lib/session/events.h"

#include <pthread.h>

typedef struct {
    CUstream stream; /* that began it */
    pthread_t thread;
} ebb_capture;

typedef struct {
    CUdevice device;
    _Atomic ebb_gpu_set peers;      /* GPUs that the program has given access to its memory */
    ebb_address_bounds bounds;      /* of its blocks */
    _Atomic bool has_captured;      /* a graph has captured one of its blocks */
    _Atomic bool has_escaped;       /* `escaped` is not empty */
    _Atomic bool knows_results;     /* at its last allocation it was on plan, and not recording */
    _Atomic bool autoplan_due;      /* poll auto-planning once the lock is free */
    _Atomic bool active_since_step; /* it has had an op or a new block */
    bool recomputes;                /* it has had a plan that replays ops; under the lock */
    ebb_gpu_thread *_Atomic step_thread; /* the live thread that last used it and ended a step */
    ebb_user_events events;              /* only its deferred calls are used without the lock */

    /* The session's lock guards everything from here on. */
    bool open;            /* it is in use, and its context is fixed */
    bool closed;          /* that context has been destroyed */
    bool warned;          /* about a second context */
    bool plan_swaps;      /* the plan swaps or drops some block */
    bool has_aliases;     /* a plan has mapped some frames at several addresses */
    bool primary;         /* the context is the device's primary one */
    bool coordinated;     /* a thread that does not use it ended its last step */
    bool validating;      /* unmap evicted blocks, so that a hidden access faults */
    uint64_t total_bytes; /* of device memory */
    ebb_session session;
    ebb_stream_sync sync; /* also holds the context */
    ebb_pending_uses pending;
    ebb_gpu_replay replay;

    ebb_backend backend;
    ebb_vmm vmm;
    ebb_host_pool host_pool;
    EBB_VEC(uint32_t) host_copies;     /* by page: its copy's index in the host pool, or EBB_NONE */
    EBB_VEC(uint32_t) deferred_unmaps; /* pages to unmap once blocked work has finished */
    struct {
        bool overlaps;     /* seen pages may be moved beside the program's work */
        bool trusted;      /* once it is known that no launch bypasses the interposer */
        bool maps_late;    /* they are mapped onto their host copies only once they are not seen */
        bool has_unmapped; /* some evicted page may still need that */
        uint64_t attaches, off_plan_at; /* when it was first found off plan after that many */
    } paging;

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
} ebb_gpu;

extern ebb_gpu ebb_the_gpus[EBB_MAX_GPUS];

/* Loops over a set of GPUs in order. `break` acts as `continue`. */
#define EBB_EACH_GPU(g, set)                                                                       \
    for (ebb_gpu_set left_##g = (set); left_##g; left_##g &= left_##g - 1)                         \
        for (ebb_gpu * (g) = &ebb_the_gpus[__builtin_ctz(left_##g)], *once_##g = (g); once_##g;    \
             once_##g = NULL)

/* NULL for a device number that is out of range, with a warning if it is too high. */
ebb_gpu *ebb_gpu_for_device(int device);

/* Use this to pass the session an event: the compiler then drops the code for host memory. */
static inline ebb_session *ebb_gpu_session(ebb_gpu *gpu) {
    if (ebb_session_is_host(&gpu->session))
        __builtin_unreachable();
    return &gpu->session;
}

/* The entry in gpu->sync for a stream, as the calling thread names it. */
static inline uint32_t ebb_gpu_stream(ebb_gpu *gpu, CUcontext context, CUstream stream,
                                      bool per_thread) {
    return ebb_sync_entry_for(&gpu->sync, ebb_stream_key_of(context, stream, per_thread), false);
}

/* Tracks the stream calls that other threads made while they could not get the lock. */
void ebb_gpu_apply_deferred_calls(ebb_gpu *gpu);

static inline void ebb_gpu_lock(ebb_gpu *gpu) {
    pthread_mutex_lock(&gpu->session.lock);
    if (atomic_load_explicit(&gpu->events.deferred, memory_order_relaxed))
        ebb_gpu_apply_deferred_calls(gpu);
}

static inline void ebb_gpu_unlock(ebb_gpu *gpu) {
    pthread_mutex_unlock(&gpu->session.lock);
    if (ebb_stack_needs_clearing)
        ebb_clear_stack();
}

/* The block's place in the runtime's address range. */
static inline ebb_extent ebb_gpu_extent(const ebb_gpu *gpu, const ebb_gpu_block *block) {
    return (ebb_extent){block->address - gpu->vmm.base, block->size_bytes};
}

/* Whether its plan may swap scanned blocks. */
static inline bool ebb_gpu_trusts_scan(const ebb_gpu *gpu) {
    return gpu->plan_swaps && gpu->session.runtime.plan->swaps_scanned;
}

#endif
