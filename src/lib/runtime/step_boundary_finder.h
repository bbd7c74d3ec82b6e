/* Finds step boundaries in a program that marks none, by comparing a rolling hash of its op names
 * with the plan's. */
#ifndef EBB_LIB_RUNTIME_STEP_BOUNDARY_FINDER_H
#define EBB_LIB_RUNTIME_STEP_BOUNDARY_FINDER_H

#include "protocol/compiled_plan.h"

#include <stdbool.h>

typedef struct {
    const ebb_compiled_plan *plan;
    uint64_t
        *names; /* a ring of the last op_count; NULL if the plan has another kind of boundary */
    uint64_t count, hash, oldest_factor;
} ebb_step_matcher;

void ebb_step_matcher_init(ebb_step_matcher *matcher, const ebb_compiled_plan *plan);
void ebb_step_matcher_free(ebb_step_matcher *matcher);

/* Call as an op ends. Returns whether the latest ops were one whole step. */
bool ebb_step_matcher_note(ebb_step_matcher *matcher, uint64_t name_hash);

#endif
