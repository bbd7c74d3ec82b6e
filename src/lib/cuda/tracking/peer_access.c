#include "lib/cuda/tracking/peer_access.h"

#include "lib/cuda/backend/overlapped_moves.h"
#include "lib/cuda/tracking/no_swap.h"
#include "lib/cuda/tracking/ops.h"

/* Enabling peer access covers memory from cuMemAlloc, but not from cuMemMap. */
bool ebb_peers_apply_grants(ebb_gpu *g) {
    bool granted = true;
    EBB_EACH_GPU (peer, g->peers)
        granted &= ebb_vmm_grant_access(&g->vmm, peer->device);
    return granted;
}

CUresult ebb_peers_grant(ebb_gpu *g, CUdevice peer) {
    ebb_gpu_lock(g);
    g->peers |= ebb_gpu_bit(peer);
    ebb_overlapped_moves_settle(g);
    bool shared = !g->session.has_runtime || ebb_peers_apply_grants(g);
    if (!shared)
        ebb_driver_log("let another GPU use this one's blocks");
    ebb_gpu_unlock(g);
    return shared ? CUDA_SUCCESS : ebb_driver_last().result;
}

CUresult ebb_peers_grant_all(CUdevice peer) {
    CUresult result = CUDA_SUCCESS;
    EBB_EACH_GPU (g, ebb_the_cuda.present & ~ebb_gpu_bit(peer)) {
        int can = 0;
        if (result == CUDA_SUCCESS)
            result = ebb_cu.cuDeviceCanAccessPeer(&can, peer, g->device);
        if (result == CUDA_SUCCESS && can)
            result = ebb_peers_grant(g, peer);
    }
    return result;
}

void ebb_peers_use(ebb_gpu *g, ebb_gpu_block *block, uint32_t stream) {
    block->streams |= ebb_stream_bit(stream);
    ebb_block_mark_peer(g, block);
    if (block->from_runtime) {
        EBB_PUSH(g->to_fetch, ebb_gpu_extent(g, block));
        ebb_gpu_op_note_block(g, ebb_gpu_op_current(g), block);
    }
}
