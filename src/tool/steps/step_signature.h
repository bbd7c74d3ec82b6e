/* What marked steps are compared by, when their sizes may differ. */
#ifndef EBB_TOOL_STEPS_STEP_SIGNATURE_H
#define EBB_TOOL_STEPS_STEP_SIGNATURE_H

#include "tool/steps/steps.h"

/* Each view of a step leaves out more than the one before. All but the first are blind to sizes,
 * except those of trained blocks. In a trace without ops, the last three are the second. */
typedef enum {
    EBB_VIEW_EXACT,
    EBB_VIEW_EVENTS,
    EBB_VIEW_OPS,     /* no frees, nor allocations inside ops, whose number may go with the sizes */
    EBB_VIEW_WEIGHTY, /* only the ops that use a large block or a trained one */
    EBB_VIEW_TRUNK,   /* only those that use a trained one */
    EBB_VIEWS
} ebb_view;

typedef struct {
    ebb_stretch stretch;
    uint64_t hashes[EBB_VIEWS];
    uint64_t updates; /* a hash of its writes to trained blocks; 0 if there are none */
    int64_t peak_bytes, end_bytes, end_blocks; /* live */
} ebb_shape;

typedef EBB_VEC(ebb_shape) ebb_shapes;

/* A new array, by block: whether it lives from the first mark to the last and is written between,
 * as weights are and a dataset is not. */
bool *ebb_trained_blocks(const ebb_trace *trace);

/* A shape for each stretch between two marks. */
ebb_shapes ebb_shapes_make(const ebb_trace *trace);

/* Of some consecutive shapes together. */
ebb_shape ebb_shapes_join(const ebb_shape *first, size_t count);

#endif
