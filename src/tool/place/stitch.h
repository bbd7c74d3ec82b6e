/* Placement in which a large item may be made of several runs of whole pages. */
#ifndef EBB_TOOL_PLACE_STITCH_H
#define EBB_TOOL_PLACE_STITCH_H

#include "tool/place/place.h"

#define EBB_MAX_EXTENTS 16 /* of one item */
#define EBB_STITCH_HEURISTICS 10

typedef struct {
    const ebb_packing *packing;
    uint64_t page_bytes;
    const bool *allowed; /* by item */
    uint64_t max_pages;  /* in all the stitched items that are not aligned to pages anyway */
} ebb_stitch_rules;

typedef struct {
    uint32_t item;
    uint64_t offset_bytes, size_bytes;
} ebb_piece;

/* An item that has pieces has no offset. All zeros is none. */
typedef struct {
    uint64_t height_bytes;
    uint64_t *offsets_bytes;
    EBB_VEC(ebb_piece) pieces; /* by item */
} ebb_placement;

void ebb_placement_free(ebb_placement *placement); /* leaves none */

/* One pass, which stitches what would else go through a ceiling. */
typedef struct {
    unsigned heuristic;
    uint64_t ceiling_bytes;
    uint64_t max_overflow_bytes; /* it gives up, and places nothing, beyond this */
    int64_t deadline_ns;         /* or this */
    uint64_t overflow_bytes; /* the result: what lies above the ceiling, summed over the items */
} ebb_stitch_pass;

ebb_placement ebb_stitch_once(const ebb_stitch_rules *rules, ebb_stitch_pass *pass);

/* Replaces a placement if it finds a lower one. */
void ebb_stitch(const ebb_stitch_rules *rules, const ebb_effort *effort, ebb_placement *best);

/* A new placement, no higher, with each item that can be in one piece put so. */
ebb_placement ebb_unstitch(const ebb_packing *packing, const ebb_placement *from);

#endif
