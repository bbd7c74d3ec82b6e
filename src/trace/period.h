/* Finding the step of a trace that has no marks. */
#ifndef EBB_TRACE_PERIOD_H
#define EBB_TRACE_PERIOD_H

#include "trace/steps.h"

/* What steps are compared by, an element an event. */
typedef struct {
    size_t count;
    uint64_t *token; /* a hash of the kind, and of the size or the op's name */
    uint64_t *hash;  /* hash[i] is that of the first i tokens */
    int64_t *load_bytes;
} ebb_tokens;

/* With `by_identity`, a block that lives for most of the trace is like no other. */
void ebb_tokens_make(const ebb_trace *trace, bool by_identity, ebb_tokens *tokens);
void ebb_tokens_free(ebb_tokens *tokens);
uint64_t ebb_tokens_hash(const ebb_tokens *tokens, ebb_stretch stretch);

/* The first event of the highest load in a stretch that is not empty. */
size_t ebb_tokens_peak(const ebb_tokens *tokens, ebb_stretch stretch);

/* Fills steps->steady with the repeats of the shortest period that holds the recurring peak. */
bool ebb_period_find(const ebb_trace *trace, const ebb_tokens *tokens, ebb_steps *steps);

#endif
