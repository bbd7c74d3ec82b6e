/* Rough estimates of what changes to a script would save, from the inferred kinds of its tensors.
 * Each is the fall in the highest load, which includes a failed request. */
#ifndef EBB_TOOL_DIAGNOSIS_SAVINGS_H
#define EBB_TOOL_DIAGNOSIS_SAVINGS_H

#include "tool/diagnosis/diagnosis.h"

typedef struct {
    int64_t need_bytes;       /* the highest load */
    int64_t half_batch_bytes; /* if activations and the passes' temporaries were half the size */
    int64_t checkpoint_bytes; /* at most: if no activation were kept */
    int64_t state_bytes;      /* if optimizer state were a quarter of the size */
    int64_t in_place_bytes;   /* if the optimizer made no temporaries */
    bool trains;              /* a backward pass or an optimizer was seen */
    bool has_half_precision;  /* there are signs of 16-bit types; a file does not list types */
} ebb_savings;

/* All zeros if the trace has no history, or its tensors cannot be classified. */
ebb_savings ebb_estimate_savings(const ebb_trace *trace, const ebb_diagnosis *diagnosis);

#endif
