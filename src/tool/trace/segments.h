/* The set of address ranges (segments) that an allocator has reserved from the driver. Adjacent
 * ranges are not merged. Ranges from a file may overlap or be missing, so any input is accepted.
 * All zeros is empty. */
#ifndef EBB_TOOL_TRACE_SEGMENTS_H
#define EBB_TOOL_TRACE_SEGMENTS_H

#include "base/btree.h"
#include "tool/trace/allocator_history.h"

typedef struct {
    ebb_tree by_address; /* (address, index) */
    EBB_VEC(ebb_pool_change) all;
} ebb_segments;

/* Adds or removes a change's range; with `undo`, the reverse. Stored ranges have the kind
 * EBB_POOL_RESERVE or EBB_POOL_MAP. */
void ebb_segments_apply(ebb_segments *segments, const ebb_pool_change *change, bool undo);

/* The segment that contains an address, or else the next above it; NULL if there is none. Valid
 * until the next change. */
const ebb_pool_change *ebb_segment_from(const ebb_segments *segments, uint64_t address);

static inline uint64_t ebb_segment_end(const ebb_pool_change *segment) {
    return segment->address + segment->size_bytes;
}

#define EBB_EACH_SEGMENT(segment, segments)                                                        \
    for (const ebb_pool_change *(segment) = ebb_segment_from(segments, 0); segment;                \
         (segment) = ebb_segment_from(segments, ebb_segment_end(segment)))

void ebb_segments_free(ebb_segments *segments);

#endif
