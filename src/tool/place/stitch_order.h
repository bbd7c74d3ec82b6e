/* The item orders that the stitching passes try, one for each heuristic. */
#ifndef EBB_TOOL_PLACE_STITCH_ORDER_H
#define EBB_TOOL_PLACE_STITCH_ORDER_H

#include "tool/place/stitch.h"

/* Release with free. */
uint32_t *ebb_stitch_order(const ebb_stitch_rules *rules, unsigned heuristic);

/* Whether items take the lowest pages even where one gap would hold them. */
bool ebb_stitch_is_eager(unsigned heuristic);

#endif
