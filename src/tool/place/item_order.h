/* Sorts the items of a placement problem by size, lifetime and other keys. */
#ifndef EBB_TOOL_PLACE_ITEM_ORDER_H
#define EBB_TOOL_PLACE_ITEM_ORDER_H

#include "tool/place/place.h"

/* The items' indices by descending keys, then by index. Release with free. A key is a letter:
 *   Z  size                     W  width, the time for which it is present
 *   A  area, Z times W          T  the highest load while it is present
 *   U  its unit of alignment */
uint32_t *ebb_order_items(const ebb_packing *packing, const char *keys);

#endif
