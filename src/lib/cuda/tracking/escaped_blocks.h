/* Escaped blocks: those whose addresses have left the framework's hands. A foreign launch, which is
 * one that nobody vouches for, may reach any of them through a pointer that no scan can see. So it
 * counts as using them all. */
#ifndef EBB_LIB_CUDA_TRACKING_ESCAPED_BLOCKS_H
#define EBB_LIB_CUDA_TRACKING_ESCAPED_BLOCKS_H

#include "lib/cuda/launch/arg_scan.h"

/* Returns whether a block is there. Not under the lock. */
bool ebb_escape_address(uint64_t address);

/* The rest are under the lock. */

void ebb_escape_block(ebb_gpu *gpu, ebb_gpu_block *block);

/* A block has been freed; or found by a scan. */
void ebb_escaped_remove(ebb_gpu *gpu, ebb_gpu_block *block);
void ebb_escaped_note_scan(ebb_gpu *gpu, ebb_gpu_block *block);

/* The open op makes a foreign launch on this entry of gpu->order. Follow with
 * ebb_gpu_op_make_resident. */
void ebb_escaped_use(ebb_gpu *gpu, ebb_gpu_op *op, uint32_t stream);

#endif
