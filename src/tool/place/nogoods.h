/* What the exact search has learned. A nogood is a list of claims that no placement makes all true,
 * each of the form "this item lies at least this high". */
#ifndef EBB_TOOL_PLACE_NOGOODS_H
#define EBB_TOOL_PLACE_NOGOODS_H

#include "base/alloc.h"

#include <stdint.h>

typedef struct {
    uint32_t item;
    int64_t least_bytes;
} ebb_offset_bound;

typedef struct {
    const ebb_offset_bound *at; /* NULL for none */
    size_t count;
} ebb_nogood;

typedef struct ebb_nogoods ebb_nogoods;

ebb_nogoods *ebb_nogoods_new(size_t item_count);
void ebb_nogoods_free(ebb_nogoods *nogoods);

/* Copies a nogood, given one of its claims that is false at present. It may forget older ones. */
void ebb_nogoods_add(ebb_nogoods *nogoods, ebb_nogood added, ebb_offset_bound false_claim);

/* Call it when an item has risen. Returns a nogood that has thereby come true, which lasts until
 * the next is added. */
ebb_nogood ebb_nogoods_find_violated(ebb_nogoods *nogoods, uint32_t item, const int64_t *lows_bytes,
                                     uint64_t *work);

#endif
