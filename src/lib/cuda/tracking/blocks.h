/* Allocating and freeing a GPU's blocks. Call under the GPU's lock. A pointer to a block is valid
 * until the next block is added. */
#ifndef EBB_LIB_CUDA_TRACKING_BLOCKS_H
#define EBB_LIB_CUDA_TRACKING_BLOCKS_H

#include "lib/cuda/device/gpu.h"

/* `stream` is an entry of gpu->sync, or EBB_NONE for a block that any stream may use at once. */

/* Allocates from the runtime. Returns 0 if there is no room, and explains why. It may let go of the
 * lock first, for the plan's replays. */
uint64_t ebb_block_alloc(ebb_gpu *gpu, uint64_t size_bytes, uint32_t stream);

/* Allocates for the open replay, beyond the budget if need be. NULL if the device is full. */
ebb_gpu_block *ebb_block_alloc_scratch(ebb_gpu *gpu, uint64_t size_bytes);

/* Adds a block that the driver or a framework allocated, for the recording. */
void ebb_block_add_external(ebb_gpu *gpu, uint64_t address, uint64_t size_bytes, uint32_t stream);

/* The first is the program's free. It calls the second, unless a replay may still read the block.
 */
void ebb_block_free(ebb_gpu *gpu, ebb_gpu_block *block);
void ebb_block_release(ebb_gpu *gpu, ebb_gpu_block *block);

/* Releases to the runtime the blocks that were freed during a graph capture. */
void ebb_blocks_free_deferred(ebb_gpu *gpu);

#endif
