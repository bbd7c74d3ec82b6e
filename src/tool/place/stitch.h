/* Stitching: placement in which a large item may be split over several runs of whole pages, which
 * the runtime maps to one contiguous address range. */
#ifndef EBB_TOOL_PLACE_STITCH_H
#define EBB_TOOL_PLACE_STITCH_H

#include "tool/place/place.h"

#define EBB_MAX_EXTENTS 16 /* of one item */
#define EBB_STITCH_HEURISTICS 10

typedef struct {
    const ebb_packing *packing;
    uint64_t page_bytes;
    const bool *allowed; /* by item */
    uint64_t max_pages;  /* total, over stitched items not already page-aligned */
} ebb_stitch_rules;

typedef struct {
    uint32_t item;
    uint64_t offset_bytes, size_bytes;
} ebb_piece;

/* An item that has pieces has no offset. All zeros is empty. */
typedef struct {
    uint64_t height_bytes;
    uint64_t *offsets_bytes;
    EBB_VEC(ebb_piece) pieces; /* by item */
} ebb_placement;

void ebb_placement_free(ebb_placement *placement); /* leaves it empty */

/* One pass, which stitches the items that would otherwise exceed a ceiling. */
typedef struct {
    unsigned heuristic;
    uint64_t ceiling_bytes;
    uint64_t max_overflow_bytes; /* beyond this it gives up and places nothing */
    int64_t deadline_ns;         /* or this */
    uint64_t overflow_bytes;     /* result: bytes above the ceiling, summed over items */
} ebb_stitch_pass;

ebb_placement ebb_stitch_once(const ebb_stitch_rules *rules, ebb_stitch_pass *pass);

/* Replaces a placement if it finds a lower one. */
void ebb_stitch(const ebb_stitch_rules *rules, const ebb_effort *effort, ebb_placement *best);

/* Returns a new placement, no higher, in which every item that can fit in one piece does. */
ebb_placement ebb_unstitch(const ebb_packing *packing, const ebb_placement *from);

#endif
