/* Finds pointers to blocks in host memory that is uploaded to the GPU, or that a kernel reads in
 * place. A kernel can use such a block without having it as an argument, so it is marked as
 * escaped. */
#ifndef EBB_LIB_CUDA_TRACKING_POINTER_TABLES_H
#define EBB_LIB_CUDA_TRACKING_POINTER_TABLES_H

#include "lib/cuda/device/gpu.h"

/* Call these before a copy, with no GPU's lock held. The source may be any kind of memory. */
CUresult ebb_tables_note_copy(uint64_t destination, uint64_t source, size_t size_bytes);
CUresult ebb_tables_note_copy_2d(const CUDA_MEMCPY2D *copy);
CUresult ebb_tables_note_copy_3d(const CUDA_MEMCPY3D *copy);
CUresult ebb_tables_note_batched_3d(const CUDA_MEMCPY3D_BATCH_OP *copy);

/* The program has pinned host memory, which kernels can read. */
void ebb_note_pinned(uint64_t address, uint64_t size_bytes);

/* Call the rest under the GPU's lock. */

/* A program may upload its table only when an address changes. So a new block has escaped if an
 * existing table points into it. */
void ebb_tables_note_alloc(ebb_gpu *gpu, ebb_gpu_block *block);
void ebb_tables_note_free(const ebb_gpu_block *block);

/* Searches any pinned host memory that the arguments of the thread's current launch point to.
 * Returns false if the driver fails. */
bool ebb_tables_search_pinned(ebb_gpu *gpu, const ebb_gpu_thread *thread);

#endif
