/* Taking a device on: its context, its timeline and its runtime. Under the lock. */
#ifndef EBB_LIB_CUDA_LIFECYCLE_GPU_CONTEXT_H
#define EBB_LIB_CUDA_LIFECYCLE_GPU_CONTEXT_H

#include "lib/cuda/device/gpu.h"

/* With a NULL context, the device's current or primary one is used. */
ebb_status ebb_gpu_open(ebb_gpu *gpu, CUcontext context, ebb_error *err);

/* Tells the recorder of the device: as it is opened, and again for each take. */
void ebb_gpu_record_info(const ebb_gpu *gpu);

/* The runtime follows this from now on. It may be NULL. */
void ebb_gpu_note_plan(ebb_gpu *gpu, const ebb_compiled_plan *plan);

#endif
