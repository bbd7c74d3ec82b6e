/* Tells recomputation of each access to a GPU's blocks before it is queued, so that no work finds a
 * dropped block or spoils a source. Call under the GPU's lock, and under no other GPU's.
 *
 * Replays run without the lock. So these may let go of it, and pointers to blocks go stale. */
#ifndef EBB_LIB_CUDA_TRACKING_GUARD_H
#define EBB_LIB_CUDA_TRACKING_GUARD_H

#include "lib/cuda/device/thread_state.h"

/* Only if gpu->recomputes. `op` is the one that declares the accesses, or NULL. */
void ebb_gpu_guard(ebb_gpu *gpu, const ebb_open_op *op, const ebb_access *accesses, size_t count);

/* The block at this address is about to be given to code that may use it unseen, so it counts as
 * written and is kept. Returns it, or NULL if there is none. */
ebb_gpu_block *ebb_gpu_expose(ebb_gpu *gpu, uint64_t address);

/* Work that may read or write any block is about to be queued. */
void ebb_gpu_guard_all(ebb_gpu *gpu, const char *reason);

/* The program is about to destroy a stream, on which nothing can be replayed afterwards. */
void ebb_gpu_guard_stream(ebb_gpu *gpu, CUstream handle);

/* The program is about to make a stream wait for a value in memory. A replay behind that wait would
 * hold up the block's users on other streams, and one of those may be what writes the value. So
 * from now on no op is replayed on any GPU. Takes the locks. */
void ebb_gpus_guard_value_wait(void);

#endif
