/* Decides whether a launch may have to wait for the host, as a collective or an unknown kernel may,
 * and tells the stream tracker. */
#ifndef EBB_LIB_CUDA_LAUNCH_MAY_WAIT_FOR_HOST_H
#define EBB_LIB_CUDA_LAUNCH_MAY_WAIT_FOR_HOST_H

#include "lib/cuda/device/gpu.h"
#include "lib/cuda/launch/launch.h"

/* For a GPU with a runtime. Call under its lock, before ebb_gpu_op_use_stream. With
 * `operands_declared`, the launch is known to use only its op's blocks. */
void ebb_gpu_op_note_launch(ebb_gpu *gpu, const ebb_gpu_launch *launch, bool operands_declared,
                            uint32_t entry);

#endif
