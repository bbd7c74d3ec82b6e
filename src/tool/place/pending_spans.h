/* An index of the time spans not yet placed, which finds the best-ranked one that lies within a
 * gap. */
#ifndef EBB_TOOL_PLACE_PENDING_SPANS_H
#define EBB_TOOL_PLACE_PENDING_SPANS_H

#include "tool/place/place.h"

typedef struct ebb_pending_spans ebb_pending_spans;

/* Borrows the packing. Takes a rank for each of its spans, or EBB_NONE for one that is not
 * pending. */
ebb_pending_spans *ebb_pending_spans_new(const ebb_packing *packing, const uint32_t *ranks);
void ebb_pending_spans_free(ebb_pending_spans *pending);

void ebb_pending_spans_set(ebb_pending_spans *pending, uint32_t span, uint32_t rank);

/* The lowest rank within the gap, or EBB_NONE. */
uint32_t ebb_pending_spans_best(const ebb_pending_spans *pending, ebb_span gap);

#endif
