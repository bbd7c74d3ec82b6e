/* A plan given with `report --with`, as its file states it: blocks are named by the input trace's
 * ids, and nothing is validated yet. */
#ifndef EBB_TOOL_IMPORT_IMPORTED_PLAN_H
#define EBB_TOOL_IMPORT_IMPORTED_PLAN_H

#include "tool/import/common/file_reader.h"
#include "tool/plan/plan.h"
#include "tool/plan/rebuild_list.h"

/* Figures that a plan may state about itself and the link it was made for. */
enum {
    EBB_CLAIM_FOOTPRINT,
    EBB_CLAIM_STEP,
    EBB_CLAIM_OUT_RATE,
    EBB_CLAIM_IN_RATE,
    EBB_CLAIM_LATENCY,
    EBB_CLAIMS
};

/* The `block` of a place or swap is an index in `ids`. A place's buffer copy is in its id: "x#1".
 */
typedef struct {
    ebb_names ids;
    EBB_VEC(ebb_place) places;
    EBB_VEC(ebb_extent) extents;
    ebb_swaps swaps;
    ebb_rebuild_list rebuilds; /* its labels and blocks are in `ids` too, and it has no durations */
    double claims[EBB_CLAIMS]; /* NAN if not stated */
} ebb_imported_plan;

/* Reads a saved plan, or the JSON that `plan --json` prints, into a zeroed struct. Free it even if
 * this fails. */
ebb_status ebb_imported_plan_read(const char *path, ebb_imported_plan *imported, ebb_error *err);
ebb_status ebb_imported_plan_read_json(ebb_file_reader *input, ebb_imported_plan *imported,
                                       ebb_error *err);
void ebb_imported_plan_free(ebb_imported_plan *imported);

/* Fills in the rebuilds, places, extents and swaps of a plan that has only its cycle. Does not
 * validate it. */
ebb_status ebb_imported_plan_apply(const ebb_imported_plan *imported, ebb_plan *plan,
                                   ebb_error *err);

#endif
