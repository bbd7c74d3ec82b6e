/* Placement: giving offsets to items so that no two that are present together overlap. */
#ifndef EBB_PLACE_PLACE_H
#define EBB_PLACE_PLACE_H

#include "base/memory.h"
#include "base/numbers.h"

typedef struct {
    uint32_t from, to; /* half-open, not empty */
} ebb_span;

typedef struct {
    uint64_t size_bytes, alignment_bytes; /* a power of two */
    uint32_t first_span, span_count;      /* when it is present; these do not overlap */
} ebb_item;

/* All zeros is empty. Items are listed by birth, which breaks ties. */
typedef struct {
    EBB_VEC(ebb_item) items;
    EBB_VEC(ebb_span) spans;
    uint32_t length; /* no span ends later */
} ebb_packing;

typedef struct {
    const char *name;
    /* Fills in an offset for each item and returns the height. */
    uint64_t (*place)(const ebb_packing *packing, uint64_t *offsets_bytes);
} ebb_placer;

extern const ebb_placer ebb_placer_smartpool, ebb_placer_smartpool_first_fit;

#define EBB_PLACER_COUNT 2
extern const ebb_placer *const ebb_placers[EBB_PLACER_COUNT];

void ebb_packing_free(ebb_packing *packing);

#endif
