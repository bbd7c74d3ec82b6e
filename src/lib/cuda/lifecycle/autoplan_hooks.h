/* Auto-planning for a GPU: the callbacks that give it the GPU's lock, live blocks and CUPTI
 * times. */
#ifndef EBB_LIB_CUDA_LIFECYCLE_AUTOPLAN_HOOKS_H
#define EBB_LIB_CUDA_LIFECYCLE_AUTOPLAN_HOOKS_H

#include "lib/cuda/device/gpu.h"

/* Call under the GPU's lock, once the runtime has started. */
void ebb_gpu_start_autoplan(ebb_gpu *gpu);

/* Call after closing an op, with no lock held. */
static inline void ebb_gpu_poll_autoplan(ebb_gpu *gpu) {
    if (gpu->autoplan_due && atomic_exchange(&gpu->autoplan_due, false))
        ebb_autoplan_poll(&gpu->autoplan, false);
}

#endif
