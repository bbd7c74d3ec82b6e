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
} ebb_imported_plan;

/* Reads a saved plan, or the JSON that `plan --json` prints, into a listing that is all zeros. Free
 * it whether or not this fails. */
ebb_status ebb_imported_plan_read(const char *path, ebb_imported_plan *listing, ebb_error *err);
ebb_status ebb_imported_plan_read_json(ebb_file_reader *stream, ebb_imported_plan *listing,
                                       ebb_error *err);
void ebb_imported_plan_free(ebb_imported_plan *listing);

/* Fills in the places, extents and swaps of a plan that has only its cycle. It is not validated. */
ebb_status ebb_imported_plan_apply(const ebb_imported_plan *listing, ebb_plan *plan,
                                   ebb_error *err);

#endif
