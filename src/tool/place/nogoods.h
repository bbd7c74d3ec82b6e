/* The nogoods that the exact placement search has learned. A nogood is a list of lower bounds on
 * item offsets that no placement satisfies all at once. */
#ifndef EBB_TOOL_PLACE_NOGOODS_H
#define EBB_TOOL_PLACE_NOGOODS_H

#include "base/alloc.h"

#include <stdint.h>

typedef struct {
    uint32_t item;
    int64_t min_offset_bytes;
} ebb_offset_bound;

typedef struct {
    const ebb_offset_bound *at; /* NULL for none */
    size_t count;
} ebb_nogood;

typedef struct ebb_nogoods ebb_nogoods;

ebb_nogoods *ebb_nogoods_new(size_t item_count);
void ebb_nogoods_free(ebb_nogoods *nogoods);

/* Copies a nogood, given one of its bounds that does not hold at present. May discard older
 * nogoods. */
void ebb_nogoods_add(ebb_nogoods *nogoods, ebb_nogood added, ebb_offset_bound unmet_bound);

/* Call it when an item's lowest offset has risen. Returns a nogood whose bounds now all hold, if
 * any. It is valid until the next is added. */
ebb_nogood ebb_nogoods_find_violated(ebb_nogoods *nogoods, uint32_t item, const int64_t *lows_bytes,
                                     uint64_t *work);

#endif
