/* What a thread is doing on the GPUs. Only that thread uses it. */
#ifndef EBB_LIB_CUDA_DEVICE_THREAD_STATE_H
#define EBB_LIB_CUDA_DEVICE_THREAD_STATE_H

#include "lib/cuda/device/gpu.h"
#include "lib/cuda/driver/kernel_info.h"

/* Its op on one GPU. */
typedef struct {
    uint64_t number; /* 0 until it is open */
    ebb_open_op planned;
    ebb_stream_set streams;
    EBB_VEC(uint32_t) entries; /* of those streams */
    uint32_t stream;           /* the latest that it worked on */
    ebb_block_list used;       /* the runtime's blocks that its work may use */
    size_t noted_count;        /* so many of them have had the use noted */
    bool unmapped_operand;     /* one of its blocks is mapped nowhere */
} ebb_gpu_op;

/* A word among a call's arguments that may point into a block. */
typedef struct {
    uint64_t address;
    bool
        is_direct_arg; /* it stood by itself, and not in a struct, which may hold stale addresses */
} ebb_pointer_candidate;

typedef struct {
    ebb_gpu_block *block;
    bool is_direct_arg;
} ebb_block_hit;

struct ebb_gpu_thread {
    unsigned depth; /* of a framework's ops */
    uint64_t name_hash;
    ebb_gpu_set open;      /* where that op is */
    ebb_gpu_set peer_gpus; /* those whose blocks it has named for another GPU's stream */
    ebb_gpu_set used_gpus; /* on, since its last mark */
    ebb_gpu_set step_gpus; /* for its next */
    ebb_kernel_cache kernels;
    unsigned unloads;                          /* when those were learnt */
    uint64_t scan_lowest, scan_span;           /* the words that the scan is looking for */
    EBB_VEC(ebb_pointer_candidate) candidates; /* the scan's */
    EBB_VEC(ebb_block_hit) hits;
    EBB_VEC(ebb_access) accesses; /* that are about to be recorded together */
    ebb_gpu_op ops[EBB_MAX_GPUS];
    char name[EBB_NAME_BYTES + 1], site[EBB_NAME_BYTES + 1]; /* only when recording */
};

/* Only a pointer, since the library's thread-local bytes must fit the loader's small reserve. */
extern _Thread_local ebb_gpu_thread *ebb_the_gpu_thread __attribute__((tls_model("initial-exec")));
ebb_gpu_thread *ebb_gpu_thread_create(void) __attribute__((returns_nonnull));

static inline ebb_gpu_thread *ebb_gpu_thread_get(void) {
    return ebb_the_gpu_thread ? ebb_the_gpu_thread : ebb_gpu_thread_create();
}

/* Whose code the calling thread is running. */
static inline ebb_cuda_origin ebb_current_origin(void) {
    if (!ebb_gpu_thread_get()->depth)
        return EBB_CUDA_FOREIGN;
    return ebb_the_cuda.origin ? ebb_the_cuda.origin() : EBB_CUDA_OWN;
}

static inline ebb_gpu_op *ebb_gpu_op_current(const ebb_gpu *gpu) {
    return &ebb_gpu_thread_get()->ops[gpu->device];
}

#endif
