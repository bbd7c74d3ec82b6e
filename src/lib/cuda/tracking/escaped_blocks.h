/* Escaped blocks: those whose addresses the framework has given to other code. A foreign launch
 * (one that no framework op covers) may use any of them through a pointer that is not in its
 * arguments, so it counts as using them all. */
#ifndef EBB_LIB_CUDA_TRACKING_ESCAPED_BLOCKS_H
#define EBB_LIB_CUDA_TRACKING_ESCAPED_BLOCKS_H

#include "lib/cuda/device/thread_state.h"

/* Marks the block at this address, and returns whether there is one. Takes the lock. */
bool ebb_escape_address(uint64_t address);

/* Call the rest under the GPU's lock. */

void ebb_escape_block(ebb_gpu *gpu, ebb_gpu_block *block);

/* A block has been freed; a block has been found in a launch's arguments. */
void ebb_escaped_remove(ebb_gpu *gpu, ebb_gpu_block *block);
void ebb_escaped_note_scan(ebb_gpu *gpu, ebb_gpu_block *block);

/* The open op makes a foreign launch on this entry of gpu->sync. Call ebb_gpu_op_make_resident
 * next. */
void ebb_escaped_use(ebb_gpu *gpu, ebb_gpu_op *op, uint32_t stream);

#endif
