/* Escaped blocks: those whose addresses have left the framework's hands. A foreign launch, which is
 * one that nobody vouches for, may reach any of them through a pointer that no scan can see. So it
 * counts as using them all. */
#ifndef EBB_CUDA_ESCAPED_H
#define EBB_CUDA_ESCAPED_H

#include "cuda/scan.h"

/* Before a copy to a GPU: the blocks that a small one holds the addresses of escape. The source may
 * be any kind of memory. Not under the lock. */
CUresult ebb_escape_in_upload(uint64_t source, size_t size_bytes);

/* The program has pinned host memory, which kernels can read. */
void ebb_note_pinned(uint64_t address, uint64_t size_bytes);

/* The rest are under the lock. */

void ebb_escape_block(ebb_gpu *gpu, ebb_gpu_block *block);

/* The same for the blocks in any pinned table that the thread's scanned launch is given. False if
 * the driver fails. */
bool ebb_escape_in_pinned_tables(ebb_gpu *gpu, const ebb_gpu_thread *thread);

/* A block has been freed, or is scanned. The latter stays in place, unless a validated plan has
 * shown that the scan finds all its uses. So foreign launches need not look after it. */
void ebb_escaped_remove(ebb_gpu *gpu, ebb_gpu_block *block);

/* The open op makes a foreign launch on this entry of gpu->order. Follow with ebb_op_gather. */
void ebb_escaped_use(ebb_gpu *gpu, ebb_gpu_op *op, uint32_t stream);

#endif
