/* The address ranges that an allocator has from the driver. Neighbours stay apart. A file's ranges
 * may overlap or be missing, so nothing here has a precondition. All zeros has none. */
#ifndef EBB_TOOL_TRACE_SEGMENTS_H
#define EBB_TOOL_TRACE_SEGMENTS_H

#include "base/btree.h"
#include "tool/trace/allocator_history.h"

typedef struct {
    ebb_tree by_address; /* (address, index) */
    EBB_VEC(ebb_pool_change) all;
} ebb_segments;

/* Adds or removes a change's range; with `undo`, the reverse. What is kept has the kind of a change
 * that would add it. */
void ebb_segments_apply(ebb_segments *segments, const ebb_pool_change *change, bool undo);

/* The one that holds an address, or else the next above it; NULL if there is none. Valid until the
 * next change. */
const ebb_pool_change *ebb_segment_from(const ebb_segments *segments, uint64_t address);

static inline uint64_t ebb_segment_end(const ebb_pool_change *segment) {
    return segment->address + segment->size_bytes;
}

#define EBB_EACH_SEGMENT(segment, segments)                                                        \
    for (const ebb_pool_change *(segment) = ebb_segment_from(segments, 0); segment;                \
         (segment) = ebb_segment_from(segments, ebb_segment_end(segment)))

void ebb_segments_free(ebb_segments *segments);

#endif
