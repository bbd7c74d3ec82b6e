/* A model of PyTorch's expandable segments: long address ranges that are mapped page by page. */
#ifndef EBB_TOOL_ALLOCATORS_TORCH_EXPANDABLE_H
#define EBB_TOOL_ALLOCATORS_TORCH_EXPANDABLE_H

#include "tool/allocators/torch_caching.h"

/* The free chunk that PyTorch picks, given the best fit: it avoids one that can still grow. */
uint32_t ebb_expandable_prefer(const ebb_chunks *chunks, uint32_t best);

/* Maps pages until there is a free chunk of this size, and returns it; 0 if the device is full. */
uint32_t ebb_expandable_grow(ebb_cache *cache, uint32_t pool, uint64_t size_bytes,
                             uint64_t segment_address);

/* Unmaps the whole pages of a releasable chunk. */
void ebb_expandable_unmap(ebb_cache *cache, uint32_t chunk);

#endif
