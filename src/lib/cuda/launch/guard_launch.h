/* Makes a launch safe on a GPU whose plan drops blocks. It runs the replays that the plan has
 * before the launch's op, and reports every block that the launch may use and no op has declared.
 * Such a block counts as written, unless the call says that it is only read. */
#ifndef EBB_LIB_CUDA_LAUNCH_GUARD_LAUNCH_H
#define EBB_LIB_CUDA_LAUNCH_GUARD_LAUNCH_H

#include "lib/cuda/launch/launch_info.h"

/* Call under the GPU's lock, and prepare the launch before releasing it. `held` are the other GPUs
 * whose locks the thread holds. A replay must run under none, so if one may be needed, those are
 * released and this returns false. */
bool ebb_launch_guard(ebb_gpu *gpu, ebb_gpu_launch *launch, const ebb_launch_info *info,
                      ebb_gpu_set held);

#endif
