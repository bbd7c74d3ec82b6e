/* Tracks which streams have used each block and when, and adds the waits that a stream needs for
 * one block after it has skipped some to avoid a deadlock. Call under the GPU's lock. */
#ifndef EBB_LIB_CUDA_BACKEND_BLOCK_USES_H
#define EBB_LIB_CUDA_BACKEND_BLOCK_USES_H

#include "lib/cuda/device/gpu.h"

static inline ebb_page_range ebb_block_pages(const ebb_gpu *g, const ebb_gpu_block *block) {
    uint64_t offset_bytes = ebb_gpu_extent(g, block).offset_bytes;
    int shift = g->session.runtime.pager.page_shift;
    return (ebb_page_range){(uint32_t)(offset_bytes >> shift),
                            (uint32_t)((offset_bytes + block->size_bytes - 1) >> shift) + 1};
}

/* Work that is about to be queued on these streams uses the block. */
void ebb_block_uses_add(ebb_gpu *gpu, ebb_gpu_block *block, ebb_stream_set streams);

/* The uses that the next user of the block's memory must wait for. */
ebb_use_times ebb_block_uses(const ebb_gpu *gpu, const ebb_gpu_block *block);

/* The same, plus the work that might use the block for as long as it is live. */
ebb_use_times ebb_block_uses_while_live(const ebb_gpu *gpu, const ebb_gpu_block *block);

/* The block is about to be freed, so its uses pass to its pages. */
void ebb_block_uses_note_free(ebb_gpu *gpu, const ebb_gpu_block *block);

/* A replay that has been queued on this entry of gpu->sync reads or writes the block. */
void ebb_block_uses_note_replay(ebb_gpu *gpu, ebb_gpu_block *block, uint32_t stream, bool writes);

/* The program is about to write a block that a replay has used. */
void ebb_block_uses_note_write(ebb_gpu *gpu, const ebb_gpu_block *block);

/* One of our copies of these pages has just been queued. */
void ebb_page_uses_note_copy(ebb_gpu *gpu, ebb_direction direction, ebb_pages pages);

/* A stream that has skipped waits is about to use the block. Makes it wait for our copies of the
 * block, for the replays that it must follow, and for the uses of earlier blocks in the same
 * memory. */
void ebb_block_wait_for_earlier_uses(ebb_gpu *gpu, const ebb_gpu_block *block,
                                     ebb_stream_state *stream);

/* Which blocks a launch may use, beyond those that its op declares or its arguments show. */
typedef enum {
    EBB_HIDDEN_KEPT,
    EBB_HIDDEN_ESCAPED, /* also those whose addresses foreign code may hold */
    EBB_HIDDEN_ANY,
} ebb_hidden_uses;

/* Such a launch is about to be queued on a stream that has skipped waits for copies. Makes the
 * stream wait for our copies of those blocks. */
void ebb_block_order_hidden_uses(ebb_gpu *gpu, ebb_stream_state *stream, ebb_hidden_uses hidden);

/* The same for a stream that has skipped any wait, and the replays that used those blocks. */
void ebb_block_wait_for_hidden_replays(ebb_gpu *gpu, ebb_stream_state *stream,
                                       ebb_hidden_uses hidden);

#endif
