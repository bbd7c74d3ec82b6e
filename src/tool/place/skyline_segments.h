/* The skyline itself: disjoint spans of time, each taken up to some address. */
#ifndef EBB_TOOL_PLACE_SKYLINE_SEGMENTS_H
#define EBB_TOOL_PLACE_SKYLINE_SEGMENTS_H

#include "tool/place/place.h"

typedef struct ebb_roofs ebb_roofs;
typedef EBB_VEC(uint32_t) ebb_times;

/* With `by_level`, roofs come off from the lowest up. Without it, the next is merely lower than its
 * neighbours and near the last, which is twice as fast on a large trace. */
ebb_roofs *ebb_roofs_new(uint32_t length, bool by_level);
void ebb_roofs_free(ebb_roofs *roofs);

void ebb_roofs_add(ebb_roofs *roofs, ebb_span span, uint64_t top_bytes);

/* Takes off the next roof and those level with it, and returns their top. Appends a time within
 * each gap that this opens. There must be a roof. */
uint64_t ebb_roofs_take_off(ebb_roofs *roofs, ebb_times *openings);

/* The gap that holds a time. If a roof covers the time, the result begins after it. */
ebb_span ebb_roofs_gap_at(const ebb_roofs *roofs, uint32_t time);

#endif
