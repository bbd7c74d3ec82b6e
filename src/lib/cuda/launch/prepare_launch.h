/* Runs around every kernel launch, copy and memset. It finds the blocks in the arguments, makes
 * them resident and adds the stream waits that they need. Outside a framework's op, the launch
 * becomes an op of its own on the GPU that runs it. */
#ifndef EBB_LIB_CUDA_LAUNCH_PREPARE_LAUNCH_H
#define EBB_LIB_CUDA_LAUNCH_PREPARE_LAUNCH_H

#include "lib/cuda/driver/driver.h"
#include "lib/cuda/launch/launch.h"

/* If the first returns CUDA_SUCCESS, call the driver and then the second. */
CUresult ebb_launch_begin(ebb_gpu_launch *launch);
void ebb_launch_end(const ebb_gpu_launch *launch);

#endif
