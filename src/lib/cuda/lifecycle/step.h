/* The GPUs' part of a step mark. Each has steps of its own. */
#ifndef EBB_LIB_CUDA_LIFECYCLE_STEP_H
#define EBB_LIB_CUDA_LIFECYCLE_STEP_H

#include "protocol/gpu.h"

/* The GPUs on which the calling thread's ebb_step ends a step. Call once for each ebb_step. */
ebb_gpu_set ebb_gpus_ending_step(void);

void ebb_gpus_step(ebb_gpu_set gpus);

#endif
