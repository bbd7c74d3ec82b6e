/* What a block is for, inferred from the phase in which it was born and from what it outlives. */
#ifndef EBB_TOOL_DIAGNOSIS_TENSOR_ROLES_H
#define EBB_TOOL_DIAGNOSIS_TENSOR_ROLES_H

#include "base/hash_map.h"
#include "tool/diagnosis/memory_growth.h"

typedef enum {
    EBB_KIND_WEIGHTS,
    EBB_KIND_GRADIENTS,
    EBB_KIND_OPTIMIZER,
    EBB_KIND_ACTIVATIONS,
    EBB_KIND_WORKSPACE,
    EBB_KIND_KEPT,    /* from an earlier step */
    EBB_KIND_EARLIER, /* from before the trace, with no stack */
    EBB_KINDS
} ebb_kind;

extern const char *const ebb_kind_names[EBB_KINDS];

typedef struct {
    const ebb_trace *trace;
    const ebb_growth *growth;
    bool told;                   /* the file gave phases; else only ops' names hint at them */
    size_t first_forward;        /* the event; SIZE_MAX if none is known */
    EBB_VEC(ebb_stretch) passes; /* backward ones, each to its last allocation */
    ebb_map early_sizes;         /* of the blocks from before the first forward pass */
    bool *replaces_weights;      /* by block, as in p.data = p.data - step */
} ebb_kinds;

/* It borrows both. */
void ebb_kinds_make(const ebb_trace *trace, const ebb_growth *growth, ebb_kinds *kinds);

void ebb_kinds_free(ebb_kinds *kinds);

/* Whether the trace has anything to tell kinds by. */
bool ebb_knows_kinds(const ebb_kinds *kinds);

ebb_kind ebb_kind_of(const ebb_kinds *kinds, uint32_t block);

/* That of the last allocation up to an event. */
ebb_phase ebb_phase_at(const ebb_kinds *kinds, size_t event);

#endif
