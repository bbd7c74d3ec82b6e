/* One GPU's use of another's blocks. Such work is a guest there: it makes no op, since it keeps no
 * time with that GPU's steps, and the blocks that it uses are never swapped. */
#ifndef EBB_LIB_CUDA_TRACKING_PEER_ACCESS_H
#define EBB_LIB_CUDA_TRACKING_PEER_ACCESS_H

#include "lib/cuda/device/gpu.h"

/* The program has let a device use this GPU's memory. These three take the locks. */
CUresult ebb_peers_grant(ebb_gpu *g, CUdevice peer);

/* Which GPU's memory a pool holds cannot be asked, so the grant is for all that it can reach. */
CUresult ebb_peers_grant_all(CUdevice peer);

/* The GPU whose runtime gave out the block that holds an address, or NULL. */
const ebb_gpu *ebb_gpu_that_allocated(uint64_t address);

static inline bool ebb_peers_allow(const ebb_gpu *owner, CUdevice device) {
    return device == owner->device || (owner->peers & ebb_gpu_bit(device));
}

/* The rest are under the lock. */

/* Opens the runtime's pages to all that have been granted them. */
bool ebb_peers_apply_grants(ebb_gpu *owner);

/* A guest uses a block on this entry of g->order. Follow with ebb_gpu_op_make_resident. */
void ebb_peers_use(ebb_gpu *g, ebb_gpu_block *block, uint32_t stream);

#endif
