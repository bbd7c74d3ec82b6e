/* Classifies blocks as weights, gradients, optimizer state, activations or workspace, from the
 * phase in which each was allocated and how long it lived. */
#ifndef EBB_TOOL_DIAGNOSIS_TENSOR_ROLES_H
#define EBB_TOOL_DIAGNOSIS_TENSOR_ROLES_H

#include "base/hash_map.h"
#include "tool/diagnosis/memory_growth.h"

typedef enum {
    EBB_ROLE_WEIGHTS,
    EBB_ROLE_GRADIENTS,
    EBB_ROLE_OPTIMIZER,
    EBB_ROLE_ACTIVATIONS,
    EBB_ROLE_WORKSPACE,
    EBB_ROLE_RETAINED,     /* from an earlier step */
    EBB_ROLE_BEFORE_TRACE, /* from before the trace, with no stack */
    EBB_ROLES
} ebb_tensor_role;

extern const char *const ebb_role_names[EBB_ROLES];

typedef struct {
    const ebb_trace *trace;
    const ebb_growth *growth;
    bool has_phases;                          /* else phases are guessed from op names */
    size_t first_forward;                     /* the event; SIZE_MAX if none is known */
    EBB_VEC(ebb_event_range) backward_passes; /* each ends at its last allocation */
    ebb_map early_sizes;                      /* of the blocks from before the first forward pass */
    bool *replaces_weights;                   /* by block, as in p.data = p.data - step */
} ebb_role_classifier;

/* The classifier borrows `trace` and `growth`. */
void ebb_role_classifier_make(const ebb_trace *trace, const ebb_growth *growth,
                              ebb_role_classifier *roles);

void ebb_role_classifier_free(ebb_role_classifier *roles);

/* Whether the trace has phases or steps to classify by. */
bool ebb_can_classify_roles(const ebb_role_classifier *roles);

ebb_tensor_role ebb_role_of(const ebb_role_classifier *roles, uint32_t block);

/* The phase of the last allocation up to an event. */
ebb_phase ebb_phase_at(const ebb_role_classifier *roles, size_t event);

#endif
