/* Rebuilds, in the model of PyTorch's allocator, the segments and blocks that existed when a
 * recorded history began. */
#ifndef EBB_TOOL_ALLOCATORS_TORCH_INITIAL_STATE_H
#define EBB_TOOL_ALLOCATORS_TORCH_INITIAL_STATE_H

#include "tool/allocators/torch_caching.h"
#include "tool/trace/trace.h"

/* Adds the initial segments that have addresses to a new cache, and sets `chunks`, by block, for
 * the blocks in them. False if they exceed its capacity even after emptying it. */
bool ebb_cache_restore_initial_state(ebb_cache *cache, const ebb_trace *trace, uint32_t *chunks);

static inline ebb_cache_owner ebb_owner_of(const ebb_pool_change *change) {
    return (ebb_cache_owner){change->stream, change->private_pool};
}

#endif
