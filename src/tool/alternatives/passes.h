/* Finds the forward and backward passes of a training job, from the names of its ops. */
#ifndef EBB_TOOL_ALTERNATIVES_PASSES_H
#define EBB_TOOL_ALTERNATIVES_PASSES_H

#include "tool/alternatives/op_spans.h"

/* What an op's name says about it. */
enum {
    EBB_OP_PRODUCT = 1, /* a matrix product, a convolution or attention */
    EBB_OP_BACKWARD = 2,
    EBB_OP_SAVES_RESULT = 4, /* its backward op reads its result */
    EBB_OP_BATCH_NORM = 8,
    EBB_OP_COMPILED = 16,
    EBB_OP_ONES_LIKE = 32,
    EBB_OP_ATTENTION = 64, /* or its softmax */
};

/* Op numbers. The forward pass is [forward, backward), and the backward pass [backward, end). */
typedef struct {
    uint32_t forward, backward, end;
    uint32_t limit; /* the first op of the next step or backward pass */
} ebb_pass;

/* Uses of a block that a forward pass allocated. */
typedef struct {
    uint32_t last_forward;   /* an op; EBB_NONE for any other block */
    uint32_t first_backward; /* or EBB_NONE */
    bool weight_cast;        /* autocast's copy of a weight */
} ebb_pass_uses;

typedef struct {
    const ebb_trace *trace; /* borrowed */
    const ebb_steps *steps; /* borrowed */
    ebb_op_spans ops;
    uint8_t *name_traits; /* EBB_OP_* bits, by name */
    uint8_t traits;       /* of all the forward ops together */
    EBB_VEC(ebb_pass) list;
    ebb_pass_uses *uses; /* by block */
    size_t end_event;    /* later events belong to no whole pass */
} ebb_passes;

/* The list is empty if the trace shows no backward pass. */
void ebb_passes_find(const ebb_trace *trace, const ebb_steps *steps, ebb_passes *passes);
void ebb_passes_free(ebb_passes *passes);

static inline bool ebb_op_is(const ebb_passes *passes, uint32_t op, unsigned traits) {
    return passes->name_traits[passes->ops.at[op].name] & traits;
}

/* Whether one of the ops [from, to) has any of these traits. */
bool ebb_has_op(const ebb_passes *p, uint32_t from, uint32_t to, unsigned traits);

/* The event at which an op's span begins. The op may be one past the last. */
static inline uint32_t ebb_op_event(const ebb_passes *passes, uint32_t op) {
    return op < passes->ops.count ? passes->ops.at[op].begin
                                  : (uint32_t)passes->trace->events.count;
}

/* The blocks that the ops [from, to) allocate. */
typedef struct {
    uint32_t begin, end;
} ebb_block_range;

ebb_block_range ebb_blocks_of_ops(const ebb_passes *passes, uint32_t from, uint32_t to);

/* The fraction by which a steady step grows if each op takes `added_ns[op]` longer. */
double ebb_slowdown_of(const ebb_passes *passes, const double *added_ns);

#endif
