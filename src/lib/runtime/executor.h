/* Following a script: matching what the program does with its cues, and acting on those between.
 *
 * The plan is valid, so slots cannot collide while cues are taken in order and blocks die in time.
 * A block that does not is listed as overdue, and nothing that overlaps it is filled. Whatever
 * cannot be done safely is refused, and the caller leaves the plan. */
#ifndef EBB_LIB_RUNTIME_EXECUTOR_H
#define EBB_LIB_RUNTIME_EXECUTOR_H

#include "lib/runtime/arena.h"

#define EBB_NO_SWAP_MISMATCH                                                                       \
    "a block that the plan swaps is used by code whose accesses cannot all be seen"

typedef struct {
    ebb_arena arena;
    const ebb_plan_instr *cues, *next;
    EBB_VEC(uint32_t) overdue, pinned; /* slots */
    bool in_op;                        /* a matched op is open */
    int64_t stall_ns;
    const char *mismatch; /* set when the plan must be left */
} ebb_executor;

void ebb_executor_init(ebb_executor *f, const ebb_compiled_plan *script, ebb_pager *pager,
                       ebb_heap *heap);
void ebb_executor_free(ebb_executor *f);
void ebb_executor_rewind(ebb_executor *f); /* after joining */

/* The slot that the request now occupies. Else EBB_NONE, and `foreseen` says whether the plan
 * itself sends it to the heap. */
uint32_t ebb_executor_alloc(ebb_executor *f, uint64_t size_bytes, uint64_t birth, bool *foreseen);

/* False if the block has no slot, or cannot give it up. */
bool ebb_executor_release(ebb_executor *f, uint64_t offset_bytes);

/* Whether the op is the plan's next. If so, end it with ebb_executor_op_end. */
bool ebb_executor_op_begin(ebb_executor *f, uint64_t name_hash);
void ebb_executor_op_end(ebb_executor *f);

/* Last resorts, for a step that has left something out. The first is for an open op that has pinned
 * its blocks as a stray; the second looks among all that the matched op has yet to allocate. */
bool ebb_executor_seek_op(ebb_executor *f, uint64_t name_hash);
uint32_t ebb_executor_seek_alloc(ebb_executor *f, uint64_t size_bytes, uint64_t birth,
                                 bool *foreseen);

static inline bool ebb_executor_is_swapped(const ebb_executor *f, uint32_t slot) {
    return f->arena.slots[slot].presence != EBB_RESIDENT &&
           f->arena.slots[slot].presence != EBB_SLOT_EMPTY;
}

/* The gate: an op names a slot's window. One that the plan does not know pins it until
 * ebb_executor_unpin. */
void ebb_executor_access(ebb_executor *f, uint32_t index, bool matched);
void ebb_executor_unpin(ebb_executor *f);

/* Passes the end of a step, if no op is due before it; if the program marked it, none but
 * slight ones. */
bool ebb_executor_step(ebb_executor *f, bool marked);

#endif
