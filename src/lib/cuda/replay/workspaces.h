/* A surprise in a launch starts replays in the middle of a library's call, which may hold partial
 * results in its workspace between two kernels. So each workspace that such a replay uses is copied
 * aside on the GPU, and copied back when the replay ends. Call under the GPU's lock, in a replay.
 */
#ifndef EBB_LIB_CUDA_REPLAY_WORKSPACES_H
#define EBB_LIB_CUDA_REPLAY_WORKSPACES_H

#include "lib/cuda/device/gpu.h"

/* The replay's next launch has this address among its arguments. May add a block. */
void ebb_workspaces_save(ebb_gpu *gpu, uint64_t address);

void ebb_workspaces_restore(ebb_gpu *gpu);

#endif
