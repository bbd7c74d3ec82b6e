/* Opening a GPU when the program first uses it (choosing its context, and starting its recording
 * and runtime), and closing it when that context is destroyed. */
#ifndef EBB_LIB_CUDA_LIFECYCLE_GPU_CONTEXT_H
#define EBB_LIB_CUDA_LIFECYCLE_GPU_CONTEXT_H

#include "lib/cuda/device/gpu.h"

/* Opens the GPU on first use, and returns whether this is the context that we handle there: the
 * first one used. NULL means the device's current or primary context. Call under the GPU's lock. */
bool ebb_gpu_ensure_open(ebb_gpu *gpu, CUcontext context);

/* Releases everything, before the GPU's context is destroyed. Takes the lock. */
void ebb_gpu_close(ebb_gpu *gpu);

#endif
