#include "lib/cuda/tracking/no_swap.h"

#include "lib/cuda/backend/overlapped_moves.h"

static void forbid_swap(ebb_gpu *g, const ebb_gpu_block *block, ebb_no_swap_reason why) {
    ebb_session_record_no_swap(&g->session, block->address, why);
    if (block->from_runtime)
        ebb_runtime_forbid_swap(&g->session.runtime, (void *)(uintptr_t)block->address);
}

void ebb_block_keep(ebb_gpu *g, ebb_gpu_block *block, ebb_no_swap_reason why) {
    if (block->kept)
        return;
    block->kept = true;
    EBB_PUSH(g->kept, (uint32_t)(block - g->blocks.at));
    forbid_swap(g, block, why);
    ebb_overlapped_moves_settle_block(g, block);
}

void ebb_block_mark_peer(ebb_gpu *g, ebb_gpu_block *block) {
    if (!block->peer_accessed)
        forbid_swap(g, block, EBB_NO_SWAP_EXPORTED);
    block->peer_accessed = true;
}

void ebb_block_mark_multi_stream(ebb_gpu *g, ebb_gpu_block *block) {
    if (!block->multi_stream)
        ebb_session_record_no_swap(&g->session, block->address, EBB_NO_SWAP_STREAMS);
    block->multi_stream = true;
}
