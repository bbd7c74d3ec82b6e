/* Finding the blocks in a call's arguments: every aligned word that lies in one counts. */
#ifndef EBB_LIB_CUDA_LAUNCH_ARG_SCAN_H
#define EBB_LIB_CUDA_LAUNCH_ARG_SCAN_H

#include "lib/cuda/device/thread_state.h"
#include "lib/cuda/launch/launch_hook.h"

typedef struct {
    const ebb_block_hit *at;
    size_t count;
} ebb_block_hits;

/* Fills the thread's clues, with no lock. The kernel is NULL for other work. Those of a foreign
 * launch may also point into pinned memory. Returns whether they are all that the work can be
 * using, but for escaped blocks and what graphs captured. */
bool ebb_scan_arguments(ebb_gpu_thread *thread, const ebb_gpu_launch *work,
                        const ebb_kernel_info *kernel, bool foreign);

/* What they lead to on one GPU, under its lock. The result is valid until the next call. */
ebb_block_hits ebb_scan_hits(ebb_gpu_thread *thread, const ebb_gpu *gpu,
                             const ebb_gpu_launch *work);

#endif
