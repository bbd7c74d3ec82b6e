/* The pilot of a GPU's memory. */
#ifndef EBB_LIB_CUDA_LIFECYCLE_AUTOPLAN_HOOKS_H
#define EBB_LIB_CUDA_LIFECYCLE_AUTOPLAN_HOOKS_H

#include "lib/cuda/device/gpu.h"

/* Under the lock, once the runtime has been started. */
void ebb_gpu_start_autoplan(ebb_gpu *gpu);

/* Not under the lock, after an op has been closed. */
static inline void ebb_gpu_poll_autoplan(ebb_gpu *gpu) {
    if (gpu->autoplan_due && atomic_exchange(&gpu->autoplan_due, false))
        ebb_autoplan_poll(&gpu->autoplan, false);
}

#endif
