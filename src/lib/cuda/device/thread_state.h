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
    size_t dated;              /* so many of them have had the use noted */
    bool crowded_out;          /* one of its blocks is mapped nowhere */
} ebb_gpu_op;

/* A word among a call's arguments that may point into a block. */
typedef struct {
    uint64_t address;
    bool sure; /* it stood by itself, and not in a struct, which may hold stale addresses */
} ebb_clue;

typedef struct {
    ebb_gpu_block *block;
    bool sure;
} ebb_hit;

struct ebb_gpu_thread {
    unsigned depth; /* of a framework's ops */
    uint64_t name_hash;
    ebb_gpu_set open;    /* where that op is */
    ebb_gpu_set visited; /* those whose blocks it has named for another GPU's stream */
    ebb_gpu_set worked;  /* on, since its last mark */
    ebb_gpu_set named;   /* for its next */
    ebb_kernels kernels;
    unsigned unloads;                    /* when those were learnt */
    uint64_t sought_lowest, sought_span; /* the words that the scan is looking for */
    EBB_VEC(ebb_clue) clues;             /* the scan's */
    EBB_VEC(ebb_hit) hits;
    EBB_VEC(ebb_access) accesses; /* that are about to be recorded together */
    ebb_gpu_op ops[EBB_MAX_GPUS];
    char name[EBB_NAME_BYTES + 1], site[EBB_NAME_BYTES + 1]; /* only when recording */
};

/* Only a pointer, since the library's thread-local bytes must fit the loader's small reserve. */
extern _Thread_local ebb_gpu_thread *ebb_the_gpu_thread __attribute__((tls_model("initial-exec")));
ebb_gpu_thread *ebb_gpu_thread_make(void) __attribute__((returns_nonnull));

static inline ebb_gpu_thread *ebb_gpu_thread_own(void) {
    return ebb_the_gpu_thread ? ebb_the_gpu_thread : ebb_gpu_thread_make();
}

/* Whose code the calling thread is running. */
static inline ebb_cuda_origin ebb_origin_now(void) {
    if (!ebb_gpu_thread_own()->depth)
        return EBB_CUDA_FOREIGN;
    return ebb_the_cuda.origin ? ebb_the_cuda.origin() : EBB_CUDA_OWN;
}

static inline ebb_gpu_op *ebb_op_own(const ebb_gpu *gpu) {
    return &ebb_gpu_thread_own()->ops[gpu->device];
}

#endif
