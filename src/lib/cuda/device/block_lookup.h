/* Finding the block that holds an address, on one GPU or on any. */
#ifndef EBB_LIB_CUDA_DEVICE_BLOCK_LOOKUP_H
#define EBB_LIB_CUDA_DEVICE_BLOCK_LOOKUP_H

#include "lib/cuda/device/gpu.h"

enum { EBB_BLOCK_CACHE_BITS = 16 };

/* Steps repeat their addresses, so the block last found at an address is tried before the index. */
static inline uint32_t *ebb_gpu_cached_block(const ebb_gpu *gpu, uint64_t address) {
    return &gpu->block_cache[address * EBB_ROLLING_HASH_BASE >> (64 - EBB_BLOCK_CACHE_BITS)];
}

/* Call before ebb_gpu_find when looking up several addresses. The GPU must have blocks. */
static inline void ebb_gpu_prefetch(const ebb_gpu *gpu, uint64_t address) {
    __builtin_prefetch(&gpu->blocks.at[*ebb_gpu_cached_block(gpu, address)], 1);
}

/* The block that holds an address, or NULL. Call under the GPU's lock. */
static inline ebb_gpu_block *ebb_gpu_find(const ebb_gpu *gpu, uint64_t address) {
    if (!gpu->blocks.count)
        return NULL;
    uint32_t *cached = ebb_gpu_cached_block(gpu, address);
    ebb_gpu_block *block = &gpu->blocks.at[*cached];
    if (address - block->address < block->size_bytes)
        return block;
    block = &gpu->blocks.at[ebb_block_index_find(&gpu->index, address)];
    if (address - block->address >= block->size_bytes)
        return NULL;
    *cached = (uint32_t)(block - gpu->blocks.at);
    return block;
}

/* The block that begins at an address, or NULL. */
static inline ebb_gpu_block *ebb_block_at(const ebb_gpu *gpu, uint64_t address) {
    ebb_gpu_block *block = ebb_gpu_find(gpu, address);
    return block && block->address == address ? block : NULL;
}

/* Locks and returns the GPU that has a block at this address; or returns NULL. */
ebb_gpu *ebb_gpu_lock_owner(uint64_t address, ebb_gpu_block **block);

/* The GPU whose runtime allocated the block that holds an address, or NULL. */
const ebb_gpu *ebb_gpu_that_allocated(uint64_t address);

#endif
