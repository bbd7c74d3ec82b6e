/* The skyline of a partial placement: disjoint time spans (segments), each filled up to some
 * offset. */
#ifndef EBB_TOOL_PLACE_SKYLINE_SEGMENTS_H
#define EBB_TOOL_PLACE_SKYLINE_SEGMENTS_H

#include "tool/place/place.h"

typedef struct ebb_skyline_segments ebb_skyline_segments;
typedef EBB_VEC(uint32_t) ebb_time_list;

/* With `by_level`, segments are removed from the lowest up. Without it, the next is only a local
 * minimum near the previous one, which is twice as fast on a large trace. */
ebb_skyline_segments *ebb_skyline_new(uint32_t length, bool by_level);
void ebb_skyline_free(ebb_skyline_segments *segments);

void ebb_skyline_add(ebb_skyline_segments *segments, ebb_span span, uint64_t top_bytes);

/* Removes the next segment and those level with it, and returns their top. Appends a time within
 * each gap that this opens. There must be a segment. */
uint64_t ebb_skyline_remove_next(ebb_skyline_segments *segments, ebb_time_list *openings);

/* The gap that contains a time. If a segment covers the time, the result begins after it. */
ebb_span ebb_skyline_gap_at(const ebb_skyline_segments *segments, uint32_t time);

#endif
