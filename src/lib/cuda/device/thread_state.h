/* Per-thread CUDA state: the thread's open op on each GPU, and scratch space for scanning launch
 * arguments. Only the owning thread uses it. */
#ifndef EBB_LIB_CUDA_DEVICE_THREAD_STATE_H
#define EBB_LIB_CUDA_DEVICE_THREAD_STATE_H

#include "lib/cuda/device/gpu.h"
#include "lib/cuda/device/process.h"
#include "lib/cuda/driver/kernel_info.h"

/* A thread's op on one GPU. */
typedef struct {
    uint64_t number; /* 0 until it is open */
    ebb_open_op planned;
    ebb_stream_set streams;
    EBB_VEC(uint32_t) entries; /* of those streams */
    uint32_t stream;           /* the entry that it used last */
    uint32_t sole_stream;      /* 1 + the entry of all its work; 0 for none, EBB_NONE for several */
    ebb_block_list used;       /* the runtime's blocks that its work may use */
    size_t noted_count;        /* how many of those have had their use noted */
    bool unmapped_operand;     /* one of its blocks could not be mapped */
} ebb_gpu_op;

/* A word among a call's arguments that may point into a block. */
typedef struct {
    uint64_t address;
    bool is_direct_arg; /* a whole argument, not part of a struct that may hold stale addresses */
} ebb_pointer_candidate;

typedef struct {
    ebb_gpu_block *block;
    bool is_direct_arg;
} ebb_block_hit;

struct ebb_gpu_thread {
    unsigned depth; /* nesting of framework ops */
    uint64_t name_hash;
    ebb_gpu_set open;      /* where the op is open */
    ebb_gpu_set peer_gpus; /* those whose blocks the op declared for another GPU's stream */
    ebb_gpu_set used_gpus; /* since its last ebb_step */
    ebb_gpu_set step_gpus; /* named by ebb_cuda_end_step_on for its next */
    bool offered;          /* the op has offered a recipe */
    bool not_replayable; /* it has used memory that is no block, or a block that it did not name */
    ebb_recipe recipe;
    ebb_gpu_thread *for_replays; /* takes this one's place during a replay; may be NULL */
    ebb_kernel_cache kernels;
    unsigned unloads;                /* the process's count when the cache was last valid */
    uint64_t scan_lowest, scan_span; /* the range of addresses that the scan looks for */
    EBB_VEC(ebb_pointer_candidate) candidates; /* what it found */
    EBB_VEC(ebb_block_hit) hits;
    EBB_VEC(ebb_access) accesses; /* to be recorded or guarded together */
    ebb_gpu_op ops[EBB_MAX_GPUS];
    char name[EBB_NAME_BYTES + 1], site[EBB_NAME_BYTES + 1]; /* the site only when recording */
};

/* Only a pointer, since the library's thread-local bytes must fit the loader's small reserve. */
extern _Thread_local ebb_gpu_thread *ebb_the_gpu_thread __attribute__((tls_model("initial-exec")));
ebb_gpu_thread *ebb_gpu_thread_create(void) __attribute__((returns_nonnull));

static inline ebb_gpu_thread *ebb_gpu_thread_get(void) {
    return ebb_the_gpu_thread ? ebb_the_gpu_thread : ebb_gpu_thread_create();
}

ebb_gpu_thread *ebb_gpu_thread_for_replays(ebb_gpu_thread *thread) __attribute__((returns_nonnull));

/* Whether the calling thread is running a framework's own code or foreign code. */
static inline ebb_cuda_origin ebb_current_origin(void) {
    if (!ebb_gpu_thread_get()->depth)
        return EBB_CUDA_FOREIGN;
    if (ebb_replaying)
        return EBB_CUDA_OWN_PLAIN;
    return ebb_the_cuda.origin ? ebb_the_cuda.origin() : EBB_CUDA_OWN;
}

static inline ebb_gpu_op *ebb_gpu_op_current(const ebb_gpu *gpu) {
    return &ebb_gpu_thread_get()->ops[gpu->device];
}

/* Whether this thread is inside an NCCL collective, whose kernels wait for other ranks. */
extern _Thread_local bool ebb_in_collective __attribute__((tls_model("initial-exec")));

/* Whether that call uses only the buffers in its arguments, unlike ncclGroupEnd. */
extern _Thread_local bool ebb_collective_declares_buffers
    __attribute__((tls_model("initial-exec")));

#endif
