/* Finds an allocation's source line and training phase from its stack trace in a memory snapshot.
 */
#ifndef EBB_TOOL_IMPORT_TORCH_SNAPSHOT_STACK_FRAMES_H
#define EBB_TOOL_IMPORT_TORCH_SNAPSHOT_STACK_FRAMES_H

#include "tool/import/torch_snapshot/snapshot.h"

typedef struct {
    uint32_t site; /* as "model.py:12 (forward)", or EBB_NONE */
    uint8_t phase;
} ebb_stack_info;

/* Caches the result for each distinct stack. Initialize `pickle` and zero the rest. */
typedef struct {
    const ebb_pickle *pickle;
    ebb_names sites;
    ebb_map by_frames;
    EBB_VEC(ebb_stack_info) results;
    uint16_t *flags; /* by text */
} ebb_stack_cache;

/* The innermost frame comes first. */
ebb_stack_info ebb_stack_analyze(ebb_stack_cache *stacks, ebb_pickle_list frames);
void ebb_stack_cache_free(ebb_stack_cache *stacks);

#endif
