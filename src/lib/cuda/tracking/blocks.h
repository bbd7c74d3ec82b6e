/* The lives of the GPU's blocks. All is under the lock, and a record is valid until the next is
 * added. */
#ifndef EBB_LIB_CUDA_TRACKING_BLOCKS_H
#define EBB_LIB_CUDA_TRACKING_BLOCKS_H

#include "lib/cuda/device/gpu.h"

/* The stream is an entry of gpu->order, or EBB_NONE for a block that any may use at once. */

/* From the runtime; 0 if it has no room. */
uint64_t ebb_block_alloc(ebb_gpu *gpu, uint64_t size_bytes, uint32_t stream);

/* From elsewhere, for the recording. */
void ebb_block_add_external(ebb_gpu *gpu, uint64_t address, uint64_t size_bytes, uint32_t stream);

/* The block that begins at an address, or NULL. */
static inline ebb_gpu_block *ebb_block_at(const ebb_gpu *gpu, uint64_t address) {
    ebb_gpu_block *block = ebb_gpu_find(gpu, address);
    return block && block->address == address ? block : NULL;
}

void ebb_block_free(ebb_gpu *gpu, ebb_gpu_block *block);

/* Gives the runtime back what was freed during a capture. */
void ebb_blocks_free_deferred(ebb_gpu *gpu);

/* No plan will swap it. */
void ebb_block_keep(ebb_gpu *gpu, ebb_gpu_block *block, ebb_no_swap_reason why);

/* Nor one that another GPU uses. But those uses are seen, so other launches need not fetch it. */
void ebb_block_mark_peer(ebb_gpu *gpu, ebb_gpu_block *block);

/* A plan that is made from this recording swaps it only with --swap-scanned. */
void ebb_block_record_scanned(ebb_gpu *gpu, ebb_gpu_block *block);

/* It is used on several streams. The runtime would be right to swap it, but the simulator would
 * be wrong about the cost. */
void ebb_block_mark_multi_stream(ebb_gpu *gpu, ebb_gpu_block *block);

#endif
