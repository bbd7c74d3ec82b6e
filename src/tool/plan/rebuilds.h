/* A plan's recomputation, written out as a longer step: the program's ops with replays of earlier
 * ops between them, and the blocks that the replays write.
 *
 * A dropped block ends where it is dropped. Another block, which begins at the replay that creates
 * it again, continues it at the same address. Whatever else a replay creates is scratch. A source
 * that the program has freed lives on until the last replay that reads it. So the simulator, the
 * swap search and placement need to know no more than which blocks share an address. */
#ifndef EBB_TOOL_PLAN_REBUILDS_H
#define EBB_TOOL_PLAN_REBUILDS_H

#include "tool/steps/cycle.h"

#define EBB_ESTIMATE_REFUSAL                                                                       \
    "a plan that recomputes is only an estimate, because the trace does not hold the operators' "  \
    "arguments, so it cannot be saved or run; use --json to see it, leave out --recompute, or "    \
    "plan from a new 'ebbtide record'"

typedef struct {
    uint32_t op; /* of the original cycle */
    bool replay;
} ebb_op_origin;

typedef struct {
    size_t references;         /* one thread at a time may change them */
    const ebb_cycle *original; /* borrowed */
    /* Its first blocks are the original's, with the same numbers. Its step_ns includes the replays.
     */
    ebb_cycle cycle;
    EBB_VEC(ebb_op_origin) op_origins; /* by op */
    EBB_VEC(uint32_t) block_origins;   /* by block: the original block that it stands for */
} ebb_rebuilds;

/* Both accept NULL. */
ebb_rebuilds *ebb_rebuilds_retain(ebb_rebuilds *rebuilds);
void ebb_rebuilds_release(ebb_rebuilds *rebuilds);

/* For a block with `rebuilt_as`: it is dropped after one op, and created again by the other. */
static inline ebb_op_interval ebb_dropped_ops(const ebb_cycle *cycle, uint32_t block) {
    const ebb_cycle_block *dropped = &cycle->blocks.at[block];
    return (ebb_op_interval){
        ebb_ops_before(cycle, dropped->death_tick) - 1,
        ebb_ops_before(cycle, cycle->blocks.at[dropped->rebuilt_as].birth_tick)};
}

static inline bool ebb_is_replay(const ebb_rebuilds *rebuilds, size_t op) { /* accepts NULL */
    return rebuilds && rebuilds->op_origins.at[op].replay;
}

static inline bool ebb_is_scratch(const ebb_rebuilds *rebuilds, uint32_t block) {
    return block >= rebuilds->original->blocks.count && !rebuilds->cycle.blocks.at[block].rebuilt;
}

#endif
