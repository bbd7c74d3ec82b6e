/* The pilot of a GPU's memory. */
#ifndef EBB_LIB_CUDA_LIFECYCLE_AUTOPLAN_HOOKS_H
#define EBB_LIB_CUDA_LIFECYCLE_AUTOPLAN_HOOKS_H

#include "lib/cuda/device/gpu.h"

/* Under the lock, once the runtime has been started. */
void ebb_gpu_start_pilot(ebb_gpu *gpu);

/* Not under the lock, after an op has been closed. */
static inline void ebb_gpu_steer(ebb_gpu *gpu) {
    if (gpu->steer_due && atomic_exchange(&gpu->steer_due, false))
        ebb_pilot_steer(&gpu->pilot, false);
}

#endif
