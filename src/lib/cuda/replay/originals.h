/* Copies of dropped blocks in host memory, with which the first rebuilds of a plan are compared.
 *
 * Each copy runs on the stream that wrote the block, and the host waits for it. If that stream is
 * blocked by work that needs the host, the copy is only queued, through pinned memory, and nothing
 * is compared. Call under the GPU's lock. */
#ifndef EBB_LIB_CUDA_REPLAY_ORIGINALS_H
#define EBB_LIB_CUDA_REPLAY_ORIGINALS_H

#include "lib/cuda/device/gpu.h"

typedef struct ebb_original ebb_original;

typedef enum { EBB_EQUAL, EBB_DIFFERED, EBB_NOT_COMPARED } ebb_check_result;

/* `stream` is an entry of gpu->sync. Returns NULL if the block could not be copied. */
ebb_original *ebb_original_save(ebb_gpu *gpu, ebb_gpu_block *block, uint32_t stream);

/* Call in the replay that completes the block. Afterwards the block equals the original. */
ebb_check_result ebb_original_check(ebb_gpu *gpu, ebb_gpu_block *block, ebb_original *original);

void ebb_original_discard(ebb_gpu *gpu, ebb_original *original);

/* Frees the pinned memory of discarded originals, unless some stream is still blocked. */
void ebb_originals_free_pinned(ebb_gpu *gpu);

#endif
