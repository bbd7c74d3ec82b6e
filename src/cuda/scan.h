/* Finding the blocks in a call's arguments: every aligned word that lies in one counts. */
#ifndef EBB_CUDA_SCAN_H
#define EBB_CUDA_SCAN_H

#include "cuda/gpu.h"
#include "cuda/work.h"

typedef struct {
    ebb_gpu_block *block;
    bool sure; /* the word stood by itself, and not in a struct, which may hold stale addresses */
} ebb_hit;

typedef struct {
    const ebb_hit *at;
    size_t count;
    bool whole; /* they are all that the work can be using, but for pointers kept on the GPU */
} ebb_hits;

/* Under the lock; the result is valid until the next call. The kernel is NULL for other work. */
ebb_hits ebb_scan(const ebb_gpu *gpu, const ebb_work *work, const ebb_kernel *kernel);

#endif
