/* Predicts which variant of the step a worker will run next, such as training or evaluation, and so
 * which part of the plan it needs. A variant is identified by its op names. One that recurred twice
 * at the same interval is expected at that interval again; otherwise the last one that tends to
 * repeat is. A wrong prediction costs one step off plan. */
#ifndef EBB_LIB_RUNTIME_VARIANT_PREDICTOR_H
#define EBB_LIB_RUNTIME_VARIANT_PREDICTOR_H

#include "base/alloc.h"
#include "base/hash_map.h"
#include "protocol/compiled_plan.h"

#include <stdbool.h>

typedef struct {
    const ebb_compiled_plan *part;
    uint64_t last_mark, due_mark; /* the marks that ended its last step, and begin its next */
    uint64_t distance;            /* between its last two */
} ebb_variant_history;

typedef struct {
    EBB_VEC(ebb_variant_history) all; /* by part */
    uint32_t usual;
    uint64_t ops_hash; /* of the step so far */
    bool unrecognized; /* the last step matched no part */
} ebb_variant_predictor;

void ebb_variant_predictor_init(ebb_variant_predictor *predictor, const ebb_compiled_plan *plan);

/* Call at a step mark, counted from 1. `followed` is the part that the step ran on, or EBB_NONE.
 * Returns the part for the next step. */
uint32_t ebb_predict_variant(ebb_variant_predictor *predictor, uint64_t mark, uint32_t followed);

#endif
