/* A plan from outside, as its file lists it: by the ids of the input's blocks. */
#ifndef EBB_TOOL_IMPORT_IMPORTED_PLAN_H
#define EBB_TOOL_IMPORT_IMPORTED_PLAN_H

#include "tool/import/common/file_reader.h"
#include "tool/plan/plan.h"

/* What a plan says of itself, and of the link that it was made for. */
enum {
    EBB_CLAIM_FOOTPRINT,
    EBB_CLAIM_STEP,
    EBB_CLAIM_OUT_RATE,
    EBB_CLAIM_IN_RATE,
    EBB_CLAIM_LATENCY,
    EBB_CLAIMS
};

/* The `block` of a place or a swap is one of the ids, and a place's turn is a part of its id. */
typedef struct {
    ebb_names ids;
    EBB_VEC(ebb_place) places;
    EBB_VEC(ebb_extent) extents;
    ebb_swaps swaps;
    double claims[EBB_CLAIMS]; /* NAN where it makes none */
} ebb_listing;

/* Reads a saved plan, or the JSON that `plan --json` prints, into a listing that is all zeros. Free
 * it whether or not this fails. */
ebb_status ebb_listing_read(const char *path, ebb_listing *listing, ebb_error *err);
ebb_status ebb_listing_read_json(ebb_stream *stream, ebb_listing *listing, ebb_error *err);
void ebb_listing_free(ebb_listing *listing);

/* Fills in the places, extents and swaps of a plan that has only its cycle. It is not validated. */
ebb_status ebb_listing_apply(const ebb_listing *listing, ebb_plan *plan, ebb_error *err);

#endif
