/* Auto-planning for a GPU: the callbacks that give it the GPU's lock, live blocks and CUPTI
 * times. */
#ifndef EBB_LIB_CUDA_LIFECYCLE_AUTOPLAN_HOOKS_H
#define EBB_LIB_CUDA_LIFECYCLE_AUTOPLAN_HOOKS_H

#include "lib/cuda/device/gpu.h"

/* Call under the GPU's lock, once the runtime has started. */
void ebb_gpu_start_autoplan(ebb_gpu *gpu);

#endif
