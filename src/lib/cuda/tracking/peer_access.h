/* Peer access: one GPU's work using another GPU's blocks. It is not an op on the owning GPU,
 * because it is not synchronized with that GPU's steps. Blocks used this way are never swapped. */
#ifndef EBB_LIB_CUDA_TRACKING_PEER_ACCESS_H
#define EBB_LIB_CUDA_TRACKING_PEER_ACCESS_H

#include "lib/cuda/device/gpu.h"

/* The program has given a device access to this GPU's memory. This and the next take the locks. */
CUresult ebb_peers_grant(ebb_gpu *g, CUdevice peer);

/* The driver cannot say which GPU a memory pool is on, so this grants access to every GPU that the
 * peer can reach. */
CUresult ebb_peers_grant_all(CUdevice peer);

static inline bool ebb_peers_allow(const ebb_gpu *owner, CUdevice device) {
    return device == owner->device || (owner->peers & ebb_gpu_bit(device));
}

/* Call the rest under the GPU's lock. */

/* Gives the peers granted so far access to the runtime's pages. */
bool ebb_peers_apply_grants(ebb_gpu *owner);

/* A peer uses a block on this entry of g->sync. Call ebb_gpu_op_make_resident next. */
void ebb_peers_use(ebb_gpu *g, ebb_gpu_block *block, uint32_t stream);

#endif
