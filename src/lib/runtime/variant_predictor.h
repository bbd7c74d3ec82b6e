/* Foreseeing which part of a script a worker's next step will be. A step is known by the names of
 * its ops. A shape that came twice at some distance is expected at that distance again; otherwise
 * the last shape that tends to repeat is. A wrong guess costs a step off plan. */
#ifndef EBB_LIB_RUNTIME_VARIANT_PREDICTOR_H
#define EBB_LIB_RUNTIME_VARIANT_PREDICTOR_H

#include "base/alloc.h"
#include "base/hash_map.h"
#include "protocol/compiled_plan.h"

#include <stdbool.h>

typedef struct {
    const ebb_compiled_plan *part;
    uint64_t last_mark, due_mark; /* that ended its last step, and that should begin its next */
    uint64_t distance;            /* between its last two */
} ebb_variant_history;

typedef struct {
    EBB_VEC(ebb_variant_history) all; /* by part */
    uint32_t usual;
    uint64_t ops_hash; /* of the step so far */
    bool strange;      /* the last step was of no part's shape */
} ebb_variant_predictor;

void ebb_variant_predictor_init(ebb_variant_predictor *shapes, const ebb_compiled_plan *script);

/* At a mark, counted from 1. `followed` is the part that the step kept to, or EBB_NONE. Returns the
 * part to follow next. */
uint32_t ebb_predict_variant(ebb_variant_predictor *shapes, uint64_t mark, uint32_t followed);

#endif
