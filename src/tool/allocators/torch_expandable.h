/* The caching allocator's expandable segments: long ranges of addresses, mapped page by page. */
#ifndef EBB_TOOL_ALLOCATORS_TORCH_EXPANDABLE_H
#define EBB_TOOL_ALLOCATORS_TORCH_EXPANDABLE_H

#include "tool/allocators/torch_caching.h"

/* The free chunk that is used in place of the best fit, which may be that one. */
uint32_t ebb_expandable_prefer(const ebb_chunks *chunks, uint32_t best);

/* Maps pages until there is a free chunk of this size, and gives it; 0 if the driver has too few.
 */
uint32_t ebb_expandable_grow(ebb_cache *cache, uint32_t pool, uint64_t size_bytes,
                             uint64_t segment_address);

/* Unmaps the whole pages of a loose chunk. */
void ebb_expandable_unmap(ebb_cache *cache, uint32_t chunk);

#endif
