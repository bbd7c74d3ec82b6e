/* Models of allocators that know nothing of the future. They are baselines: each replays a whole
 * trace and gives a footprint, but no plan. */
#ifndef EBB_SIM_ONLINE_H
#define EBB_SIM_ONLINE_H

#include "trace/trace.h"

typedef struct {
    const char *name;
    uint64_t (*footprint_bytes)(const ebb_trace *trace);
} ebb_allocator;

extern const ebb_allocator ebb_allocator_cnmem;
extern const ebb_allocator *const ebb_allocators[]; /* ends with NULL */

#endif
