/* Recognising the beginning of a step in a program that marks none, by the names of its ops. */
#ifndef EBB_LIB_RUNTIME_STEP_MATCHER_H
#define EBB_LIB_RUNTIME_STEP_MATCHER_H

#include "protocol/compiled_plan.h"

#include <stdbool.h>

typedef struct {
    const ebb_compiled_plan *script;
    uint64_t *names; /* a ring of the last op_count; NULL if the script begins some other way */
    uint64_t count, hash, oldest_factor;
} ebb_step_matcher;

void ebb_step_matcher_init(ebb_step_matcher *rhythm, const ebb_compiled_plan *script);
void ebb_step_matcher_free(ebb_step_matcher *rhythm);

/* Notes an op's end. Returns whether the last ops were those of one whole step. */
bool ebb_step_matcher_note(ebb_step_matcher *rhythm, uint64_t name_hash);

#endif
