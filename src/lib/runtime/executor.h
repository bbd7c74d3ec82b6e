/* Executes a compiled plan: matches the program's allocations and ops with the plan's instructions,
 * and runs the swap instructions between them.
 *
 * The plan is validated, so slots cannot collide as long as instructions run in order and blocks
 * are freed on time. A block that is freed late is listed, and no slot that overlaps it is used.
 * Anything that cannot be done safely sets `mismatch`, and the caller falls back to paging.
 *
 * Under a flexible plan, a block that stands in the way moves to the heap instead (heap_slots.h),
 * and ops are matched by their blocks (op_matcher.h). A fixed plan becomes flexible, in the middle
 * of a step, once blocks that are larger than planned have used up its spare room, or once a
 * planned op uses a block that is swapped out. */
#ifndef EBB_LIB_RUNTIME_EXECUTOR_H
#define EBB_LIB_RUNTIME_EXECUTOR_H

#include "ebbtide/ebbtide.h"
#include "lib/runtime/slot_copies.h"

#define EBB_NO_SWAP_MISMATCH                                                                       \
    "a block that the plan swaps is used by code whose accesses ebbtide cannot see"

#define EBB_LATE_FREE_MISMATCH "a block was freed later than planned"

/* The blocks that an op names as it begins. */
typedef struct {
    const ebb_access *at;
    size_t count;
} ebb_operands;

typedef struct {
    ebb_arena arena;
    const ebb_plan_instr *instrs, *next;
    EBB_VEC(uint32_t) late_free, pinned; /* slots */
    bool in_op;                          /* a matched op is open */
    int64_t stall_ns, check_ns;          /* in this step; the second is for checking rebuilds */
    const char *mismatch;                /* why the plan cannot continue, or NULL */
    uint64_t step_alloc_order;           /* of this step's first allocation */
    uint64_t outgrown_bytes;             /* of this step's blocks that were larger than planned */
    bool used_early;                     /* a planned op of this step used a swapped block */
    bool left_window; /* in this step, a block to evict was in the heap instead */

    /* Only for a flexible plan. */
    const ebb_plan_instr *step_begin, *step_end; /* the second is its mark */
    EBB_VEC(ebb_pair) state_uses;                /* (op's instruction, slot), sorted */
    uint64_t planned_bytes;                      /* that this step allocates */
    uint64_t sent_out_bytes;                     /* by this step's swaps of heap blocks */
} ebb_executor;

void ebb_executor_init(ebb_executor *e, const ebb_compiled_plan *plan, ebb_pager *pager,
                       ebb_heap *heap);
void ebb_executor_free(ebb_executor *e);
void ebb_executor_rewind(ebb_executor *e); /* after attaching */

static inline bool ebb_executor_is_flexible(const ebb_executor *e) {
    return e->arena.flexible;
}

/* Whether this step has outgrown a plan that was made for steps of one size. */
static inline bool ebb_executor_is_outgrown(const ebb_executor *e) {
    return !e->arena.plan->flexible && e->outgrown_bytes > e->arena.plan->spare_bytes;
}

/* Whether this step is on a plan for steps of one size only because that has become flexible. */
static inline bool ebb_executor_has_strayed(const ebb_executor *e) {
    return ebb_executor_is_flexible(e) &&
           (ebb_executor_is_outgrown(e) || (e->used_early && !e->arena.plan->flexible));
}

static inline uint64_t ebb_operand_offset(const ebb_executor *e, ebb_operands operands, size_t i) {
    return (uintptr_t)operands.at[i].address - (uintptr_t)e->arena.pager->backend->base;
}

/* What the plan makes of an allocation. */
typedef struct {
    uint32_t slot; /* or EBB_NONE */
    bool placed;   /* the block is in that slot; otherwise the caller puts it in the heap */
    bool expected; /* the plan has allowed for it in the heap */
} ebb_planned_alloc;

#define EBB_UNPLANNED_ALLOC ((ebb_planned_alloc){EBB_NONE, false, false})

ebb_planned_alloc ebb_executor_alloc(ebb_executor *e, uint64_t size_bytes, uint64_t alloc_order);

/* Takes a slot off the list of late frees, if it is there. */
static inline void ebb_executor_end_late_free(ebb_executor *e, uint32_t index) {
    for (size_t i = 0; e->arena.slots[index].late_free; i++)
        if (e->late_free.at[i] == index) {
            e->late_free.at[i] = e->late_free.at[--e->late_free.count];
            e->arena.slots[index].late_free = false;
        }
}

/* Frees a block. False if it has no slot, or cannot release it. */
bool ebb_executor_release(ebb_executor *e, uint64_t offset_bytes);

/* Whether the op is the plan's next. If so, end it with ebb_executor_op_end. */
bool ebb_executor_op_begin(ebb_executor *e, uint64_t name_hash, ebb_operands operands);
void ebb_executor_op_end(ebb_executor *e);

/* Resynchronize with a step that has skipped something, when the plan would otherwise be detached.
 * The first searches further ahead for an open, unmatched op. The second searches all the
 * allocations that the matched op has yet to make. */
bool ebb_executor_seek_op(ebb_executor *e, uint64_t name_hash);
ebb_planned_alloc ebb_executor_seek_alloc(ebb_executor *e, uint64_t size_bytes,
                                          uint64_t alloc_order);

static inline bool ebb_executor_is_swapped(const ebb_executor *e, uint32_t slot) {
    return e->arena.slots[slot].residency != EBB_RESIDENT &&
           e->arena.slots[slot].residency != EBB_SLOT_EMPTY;
}

/* Call first if the op is matched and the block is swapped. `alloc_order` is the next block's. */
void ebb_executor_note_early_use(ebb_executor *e, uint64_t alloc_order);

/* Call when an op accesses a slot's window, or a bound block. An op that is not in the plan pins
 * the slot until ebb_executor_unpin. */
void ebb_executor_access(ebb_executor *e, uint32_t index, bool matched);
void ebb_executor_unpin(ebb_executor *e);

/* Whether a step mark would be the plan's next. */
bool ebb_executor_expects_step(const ebb_executor *e);

/* Advances past the end of a step. False if a planned op has not run yet; if the program marked the
 * step, ops on small blocks may be missing. */
bool ebb_executor_step(ebb_executor *e, bool marked);

/* No search above passes an instruction for recomputation. Before an op or an allocation outside
 * any op, the caller finds the event's own instruction beyond those, and runs each in turn.
 *
 * The first returns NULL if the event is not the next, or nothing is due before it. The second runs
 * the swaps up to the next that is due, and stays there until the third is called. */
const ebb_plan_instr *ebb_executor_find_beyond_due(const ebb_executor *e, ebb_instr_kind kind,
                                                   uint64_t value, ebb_operands operands);
const ebb_plan_instr *ebb_executor_reach_due(ebb_executor *e, const ebb_plan_instr *event);
void ebb_executor_pass_due(ebb_executor *e);

/* The matched op's number among those that the plan replays, or EBB_NONE. */
uint32_t ebb_executor_replay_number(const ebb_executor *e);

/* Puts a block in a slot, or a dropped block back in its own. False if the slot is not free. */
bool ebb_executor_fill(ebb_executor *e, uint32_t index, uint64_t size_bytes, uint64_t alloc_order);

#endif
