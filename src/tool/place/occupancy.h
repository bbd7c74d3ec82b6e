/* Which addresses are taken, and when, as items are placed one by one. A look-up costs time in the
 * merged ranges that an item meets, not in the items behind them. */
#ifndef EBB_TOOL_PLACE_OCCUPANCY_H
#define EBB_TOOL_PLACE_OCCUPANCY_H

#include "tool/place/place.h"

typedef struct ebb_occupancy ebb_occupancy;

ebb_occupancy *ebb_occupancy_new(const ebb_packing *packing); /* borrows it */
void ebb_occupancy_free(ebb_occupancy *occupancy);

/* Begins a walk up the gaps that are free whenever the item is present. */
void ebb_occupancy_begin_scan(ebb_occupancy *occupancy, const ebb_pack_item *item);

/* The next gap that holds the item: its aligned bottom, and its top. The last has no top, which
 * is given as UINT64_MAX. */
uint64_t ebb_occupancy_next_gap(ebb_occupancy *occupancy, uint64_t *top);

void ebb_occupancy_take(ebb_occupancy *occupancy, const ebb_pack_item *item, uint64_t offset_bytes);

#endif
