/* What marked steps are compared by, when their sizes may differ. */
#ifndef EBB_TOOL_STEPS_STEP_SIGNATURE_H
#define EBB_TOOL_STEPS_STEP_SIGNATURE_H

#include "tool/steps/steps.h"

/* Each view of a step leaves out more than the one before. All but the first are blind to sizes,
 * except those of trained blocks. In a trace without ops, the last three are the second. */
typedef enum {
    EBB_MATCH_EXACT,
    EBB_MATCH_EVENTS,
    EBB_MATCH_OPS, /* no frees, nor allocations inside ops, whose number may go with the sizes */
    EBB_MATCH_MAJOR_OPS,  /* only the ops that use a large block or a trained one */
    EBB_MATCH_WEIGHT_OPS, /* only those that use a trained one */
    EBB_MATCH_LEVELS
} ebb_match_level;

typedef struct {
    ebb_event_range stretch;
    uint64_t hashes[EBB_MATCH_LEVELS];
    uint64_t updates; /* a hash of its writes to trained blocks; 0 if there are none */
    int64_t peak_bytes, end_bytes, end_blocks; /* live */
} ebb_step_signature;

typedef EBB_VEC(ebb_step_signature) ebb_step_signatures;

/* A new array, by block: whether it lives from the first mark to the last and is written between,
 * as weights are and a dataset is not. */
bool *ebb_trained_blocks(const ebb_trace *trace);

/* A shape for each stretch between two marks. */
ebb_step_signatures ebb_step_signatures_make(const ebb_trace *trace);

/* Of some consecutive shapes together. */
ebb_step_signature ebb_step_signatures_combine(const ebb_step_signature *first, size_t count);

#endif
