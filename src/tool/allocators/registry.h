/* The list of models of online allocators, which serve requests without knowing the future. They
 * are baselines: each replays a whole trace and gives a footprint, but no plan. */
#ifndef EBB_TOOL_ALLOCATORS_REGISTRY_H
#define EBB_TOOL_ALLOCATORS_REGISTRY_H

#include "tool/trace/trace.h"

#define EBB_DOES_NOT_FINISH UINT64_MAX

typedef struct {
    const char *name;
    /* Its peak reserved bytes on a device of this capacity (0 for no limit), or
     * EBB_DOES_NOT_FINISH. */
    uint64_t (*footprint_bytes)(const ebb_trace *trace, uint64_t capacity_bytes);
    bool adapts; /* under a limit, it may need less than its unlimited peak */
} ebb_allocator;

extern const ebb_allocator ebb_allocator_cnmem, ebb_allocator_torch, ebb_allocator_torch_expandable,
    ebb_allocator_bfc;
extern const ebb_allocator *const ebb_allocators[]; /* ends with NULL */

#endif
