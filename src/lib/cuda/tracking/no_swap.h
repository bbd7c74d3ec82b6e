/* Marking the GPU blocks that a plan must not swap. Call under the GPU's lock. */
#ifndef EBB_LIB_CUDA_TRACKING_NO_SWAP_H
#define EBB_LIB_CUDA_TRACKING_NO_SWAP_H

#include "lib/cuda/device/gpu.h"

/* No plan will swap the block, and any launch may be using it. */
void ebb_block_keep(ebb_gpu *gpu, ebb_gpu_block *block, ebb_no_swap_reason why);

/* Another GPU uses the block, so no plan swaps it. Those uses are seen, so other launches need not
 * fetch it. */
void ebb_block_mark_peer(ebb_gpu *gpu, ebb_gpu_block *block);

/* The block is used on several streams. Swapping it would be correct, but the simulator would
 * misjudge the cost. */
void ebb_block_mark_multi_stream(ebb_gpu *gpu, ebb_gpu_block *block);

/* A kernel on this entry of gpu->sync uses the block. */
static inline void ebb_block_note_kernel_stream(ebb_gpu *g, ebb_gpu_block *block, uint32_t stream) {
    uint32_t number = ebb_sync_stream_at(&g->sync, stream)->number;
    if (block->first_kernel_stream == EBB_NONE)
        block->first_kernel_stream = number;
    else if (block->first_kernel_stream != number)
        ebb_block_mark_multi_stream(g, block);
}

/* A plan made from this recording swaps the block only with --swap-scanned. */
static inline void ebb_block_record_scanned(ebb_gpu *g, ebb_gpu_block *block) {
    if (!block->scan_recorded)
        ebb_session_record_no_swap(&g->session, block->address, EBB_NO_SWAP_SCANNED);
    block->scan_recorded = true;
}

#endif
