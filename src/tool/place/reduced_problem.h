/* A placement problem reduced to the items and times that can conflict, with its best placement so
 * far. */
#ifndef EBB_TOOL_PLACE_REDUCED_PROBLEM_H
#define EBB_TOOL_PLACE_REDUCED_PROBLEM_H

#include "tool/place/place.h"

/* Keeps the items that have a size and a span, in their order. Times become moments, and an item's
 * spans rise and do not touch. */
ebb_packing ebb_packing_reduce(const ebb_packing *whole);

/* From an item's first moment to its last, in a reduced packing. */
static inline ebb_span ebb_item_hull(const ebb_packing *packing, const ebb_pack_item *item) {
    const ebb_span *spans = ebb_item_spans(packing, item);
    return (ebb_span){spans[0].from, spans[item->span_count - 1].to};
}

typedef struct {
    ebb_packing packing;  /* reduced */
    uint64_t bound_bytes; /* no placement is lower */
    uint64_t height_bytes, *offsets_bytes;
} ebb_reduced_problem;

ebb_reduced_problem ebb_reduced_problem_new(const ebb_packing *whole);
void ebb_reduced_problem_free(ebb_reduced_problem *problem);

/* Fills in the offsets of the packing that it was made from. */
void ebb_reduced_problem_offsets(const ebb_reduced_problem *problem, const ebb_packing *whole,
                                 uint64_t *offsets_bytes);

#endif
