/* Reports a GPU's properties, memory usage and errors to the recording and to the run's statistics.
 * Call under the GPU's lock. */
#ifndef EBB_LIB_CUDA_DEVICE_GPU_STATS_H
#define EBB_LIB_CUDA_DEVICE_GPU_STATS_H

#include "lib/cuda/device/gpu.h"

/* Call when the GPU is opened, and again for each in-memory recording. */
void ebb_gpu_record_info(const ebb_gpu *gpu);

/* Records the bytes in use; with `query_driver`, those of the whole device too. */
void ebb_gpu_note_usage(ebb_gpu *gpu, bool query_driver);

/* Reports any error that has made the context unusable. */
void ebb_gpu_note_fault(ebb_gpu *gpu);

#endif
