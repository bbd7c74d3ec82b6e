/* Spans that wait to be placed, each with a rank: which is the best that lies within a gap? */
#ifndef EBB_TOOL_PLACE_PENDING_SPANS_H
#define EBB_TOOL_PLACE_PENDING_SPANS_H

#include "tool/place/place.h"

typedef struct ebb_waiting ebb_waiting;

/* Borrows the packing. Takes a rank for each of its spans, or EBB_NONE for one that does not wait.
 */
ebb_waiting *ebb_waiting_new(const ebb_packing *packing, const uint32_t *ranks);
void ebb_waiting_free(ebb_waiting *waiting);

void ebb_waiting_set(ebb_waiting *waiting, uint32_t span, uint32_t rank);

/* The lowest rank within the gap, or EBB_NONE. */
uint32_t ebb_waiting_best(const ebb_waiting *waiting, ebb_span gap);

#endif
