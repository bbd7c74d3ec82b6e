/* What recomputation needs from a GPU. For the order of streams, a drop is a free and a restore is
 * an allocation. A replay is an op on the stream of the original. */
#ifndef EBB_LIB_CUDA_REPLAY_RECOMPUTE_HOOKS_H
#define EBB_LIB_CUDA_REPLAY_RECOMPUTE_HOOKS_H

#include "lib/cuda/device/gpu.h"

/* Call under the lock, once the GPU has a runtime. */
void ebb_gpu_start_recompute(ebb_gpu *gpu);

/* Call with no lock held, before the runtime is freed. Dropped blocks are not rebuilt. */
void ebb_gpu_stop_recompute(ebb_gpu *gpu);

#endif
