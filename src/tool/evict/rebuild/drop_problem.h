/* The input of the search for blocks to drop and rebuild: which blocks can be rebuilt, how late
 * each op can be replayed, and the load with nothing dropped.
 *
 * Loads are kept by slot. Slot 2 * op is the replays just before an op, and the next is the op. */
#ifndef EBB_TOOL_EVICT_REBUILD_DROP_PROBLEM_H
#define EBB_TOOL_EVICT_REBUILD_DROP_PROBLEM_H

#include "tool/steps/dataflow.h"

typedef struct {
    int64_t size_bytes, padding_bytes; /* aligned; and the rest of its last page */
    uint32_t first_slot;               /* in which it is live */
    uint32_t last_op;                  /* it is live during the replays before this op */
    uint32_t creator;                  /* EBB_NONE if it cannot be rebuilt */
    uint32_t first_write, last_write;  /* of its recipe, as indices among its uses */
    /* The op that begins its longest idle interval, after which it can be dropped; or EBB_NONE. */
    uint32_t longest_idle;
    bool tracked; /* it lives within a step, so rebuilds can change its lifetime */
} ebb_block_recipe;

/* Read only once built, so threads can share it. */
typedef struct {
    const ebb_cycle *cycle; /* borrowed */
    ebb_dataflow flow;
    uint32_t op_count;
    ebb_block_recipe *blocks;
    uint32_t *deadlines; /* by op: it must be replayed before this op, which writes a source */
    int64_t *loads;      /* by slot */
    int64_t peak_bytes;
    EBB_VEC(uint32_t) droppable; /* the blocks with an idle interval, in order of creation */
    uint32_t *cheapest_first; /* the same, by their creator's time for each byte that it creates */
} ebb_drop_problem;

/* The cycle must have ops and pages. */
void ebb_drop_problem_init(ebb_drop_problem *problem, const ebb_cycle *cycle);
void ebb_drop_problem_free(ebb_drop_problem *problem);

/* Whether any block can be dropped. */
bool ebb_has_droppable_blocks(const ebb_cycle *cycle);

/* Whether a block can be dropped after its index-th use, and rebuilt for the next. */
bool ebb_can_drop_after_use(const ebb_drop_problem *problem, uint32_t block, uint32_t index);

#endif
