/* Scans a launch's arguments for pointers to blocks. Every aligned word that points into one
 * counts. */
#ifndef EBB_LIB_CUDA_LAUNCH_ARG_SCAN_H
#define EBB_LIB_CUDA_LAUNCH_ARG_SCAN_H

#include "lib/cuda/device/thread_state.h"
#include "lib/cuda/launch/launch.h"

typedef struct {
    const ebb_block_hit *at;
    size_t count;
} ebb_block_hits;

/* Fills the thread's pointer candidates, with no lock. `kernel` is NULL for other work. For a
 * foreign launch, pointers into pinned host memory are included. Returns whether the candidates
 * cover all that the launch can use, apart from escaped blocks and those that graphs captured. */
bool ebb_scan_arguments(ebb_gpu_thread *thread, const ebb_gpu_launch *launch,
                        const ebb_kernel_info *kernel, bool foreign);

/* The blocks of one GPU that the candidates point into. Call under its lock. The result is valid
 * until the next call. */
ebb_block_hits ebb_scan_hits(ebb_gpu_thread *thread, const ebb_gpu *gpu,
                             const ebb_gpu_launch *launch);

#endif
