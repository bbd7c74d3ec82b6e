/* Tracks which offsets are taken at which times as items are placed, and finds the gaps for the
 * next item. A query's cost grows with the merged ranges that it meets, not with the number of
 * items. */
#ifndef EBB_TOOL_PLACE_OCCUPANCY_H
#define EBB_TOOL_PLACE_OCCUPANCY_H

#include "tool/place/place.h"

typedef struct ebb_occupancy ebb_occupancy;

ebb_occupancy *ebb_occupancy_new(const ebb_packing *packing); /* borrows it */
void ebb_occupancy_free(ebb_occupancy *occupancy);

/* Starts an upward scan of the gaps that are free whenever the item is present. */
void ebb_occupancy_begin_scan(ebb_occupancy *occupancy, const ebb_pack_item *item);

/* Returns the aligned bottom of the next gap that fits the item, and sets its top. The last gap's
 * top is UINT64_MAX. */
uint64_t ebb_occupancy_next_gap(ebb_occupancy *occupancy, uint64_t *top);

void ebb_occupancy_take(ebb_occupancy *occupancy, const ebb_pack_item *item, uint64_t offset_bytes);

#endif
