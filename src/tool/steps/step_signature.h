/* Hashes of the events between step marks, for comparing steps whose sizes may differ. */
#ifndef EBB_TOOL_STEPS_STEP_SIGNATURE_H
#define EBB_TOOL_STEPS_STEP_SIGNATURE_H

#include "tool/steps/steps.h"

/* Each level ignores more than the one before. All but the first ignore sizes, except those of
 * trained blocks. In a trace without ops, the last three equal EBB_MATCH_EVENTS. */
typedef enum {
    EBB_MATCH_EXACT,
    EBB_MATCH_EVENTS,
    EBB_MATCH_OPS,        /* ignores frees, and allocations inside ops */
    EBB_MATCH_MAJOR_OPS,  /* only ops that use a large or a trained block */
    EBB_MATCH_WEIGHT_OPS, /* only ops that use a trained block */
    EBB_MATCH_LEVELS
} ebb_match_level;

typedef struct {
    ebb_event_range range;
    uint64_t hashes[EBB_MATCH_LEVELS];
    uint64_t updates; /* a hash of its writes to trained blocks; 0 if there are none */
    uint32_t update_count, first_updated;      /* how many, and 1 + the oldest of those blocks */
    int64_t peak_bytes, end_bytes, end_blocks; /* live */
} ebb_step_signature;

typedef EBB_VEC(ebb_step_signature) ebb_step_signatures;

/* A hash of an event's kind and one detail of it, such as its block's size or its op's name. */
static inline uint64_t ebb_event_token(const ebb_event *event, uint64_t detail) {
    return ebb_mix(detail * EBB_EVENT_KINDS + event->kind + 1);
}

/* Returns a new array, by block: whether it is trained, meaning that it lives from the first mark
 * to the last and is written in between. Weights are; a dataset is not. */
bool *ebb_trained_blocks(const ebb_trace *trace);

/* One signature for each interval between two marks. */
ebb_step_signatures ebb_step_signatures_make(const ebb_trace *trace);

/* The signature of several consecutive intervals. */
ebb_step_signature ebb_step_signatures_combine(const ebb_step_signature *first, size_t count);

#endif
