/* What each op of a cycle reads and writes, and whether it may be replayed. A recording with
 * recipes says so. For any other trace it is inferred from the accesses, allocations and op names.
 * Where those leave doubt, the op is taken to write everything that it touches, and is never
 * replayed. */
#ifndef EBB_TOOL_STEPS_DATAFLOW_H
#define EBB_TOOL_STEPS_DATAFLOW_H

#include "tool/steps/cycle.h"

typedef enum {
    EBB_READS,
    EBB_CREATES,       /* writes all of it: a result, or a temporary that it allocates */
    EBB_UPDATES,       /* changes it in place */
    EBB_SIDE_EFFECT,   /* reads it and may change it; a replay changes a scratch copy instead */
    EBB_SKIPPED_WRITE, /* changes it; a replay neither reads nor writes it */
} ebb_effect;

typedef struct {
    uint32_t block;
    uint8_t effect;
    bool temporary; /* it is allocated by the op and is no result, so a replay may not fill it */
} ebb_operand;

/* Covers the blocks of the op's own step, other than libraries' workspaces. An op that uses a block
 * from an earlier step is not replayable. */
typedef struct {
    EBB_VEC(ebb_operand) operands; /* by op */
    uint32_t *first_operand;       /* by op, and then the count */
    uint8_t *effects;              /* by use, as in the cycle */
    /* By op. Such an op either updates nothing, or updates one block and creates only
     * temporaries. */
    bool *replayable;
    /* By block: which of its uses is the last that writes all of it, or EBB_NONE. No earlier writer
     * is replayable. */
    uint32_t *creating_use;
    int64_t *replay_ns; /* by op: what a replay costs */
} ebb_dataflow;

/* The cycle must have its use_flags. */
ebb_dataflow ebb_dataflow_of(const ebb_cycle *cycle);
void ebb_dataflow_free(ebb_dataflow *flow);

#define EBB_EACH_OPERAND(operand, flow, op)                                                        \
    for (const ebb_operand *(operand) = (flow)->operands.at + (flow)->first_operand[op],           \
                           *end_of_##operand =                                                     \
                               (flow)->operands.at + (flow)->first_operand[(op) + 1];              \
         (operand) < end_of_##operand; (operand)++)

/* Whether a replay needs the block's contents, and leaves them as they are. */
static inline bool ebb_is_source(uint8_t effect) {
    return effect == EBB_READS || effect == EBB_SIDE_EFFECT;
}

/* A drop needs no copy, so it pays for smaller blocks than a swap does. */
static inline bool ebb_is_large_enough_to_drop(const ebb_cycle *cycle,
                                               const ebb_cycle_block *block) {
    return block->size_bytes >= EBB_MIN(cycle->page_bytes, EBB_MIB);
}

/* Whether a block is allocated and freed within one step, as a dropped block must be. */
static inline bool ebb_lives_within_step(const ebb_cycle *cycle, const ebb_cycle_block *block) {
    return block->life == EBB_LIFE_TRANSIENT && block->death_tick <= cycle->tick_count;
}

#endif
