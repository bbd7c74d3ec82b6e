#include "lib/runtime/op_matcher.h"

#include "lib/runtime/heap_slots.h"
#include "lib/runtime/slot_uses.h"

/* An operator over lists is placed by its first tensors. */
enum { MOST_CLUES = 8 };

/* Distances are in instructions. A match this near is always believed. */
enum { NEAR = 64 };

/* A further one is not if the block has a use of that name this many times closer behind. The
 * program is then more likely to be repeating something than to have skipped so much. */
enum { AHEAD_PER_BEHIND = 4 };

/* Only a weight may move the executor by more than this fraction of a step. */
enum { STEP_PER_JUMP = 8 };

/* What one block says about the op. */
typedef struct {
    uint32_t slot;
    const ebb_plan_instr *op; /* its next use of that name; NULL if it has no likely one */
    bool is_only;             /* no other op of that name in the step uses it */
} clue;

static clue read_clue(const ebb_executor *e, uint32_t slot, uint64_t name_hash) {
    ebb_slot_uses u = ebb_uses_of_slot(e, slot);
    const ebb_plan_instr *behind = NULL, *ahead = NULL, *later = NULL;
    size_t first = ebb_first_use_from(e, u, e->next);
    for (size_t i = first; i-- > 0 && !behind && e->instrs + u.at[i] >= e->step_begin;)
        behind = e->instrs[u.at[i]].value == name_hash ? e->instrs + u.at[i] : NULL;
    for (size_t i = first; i < u.count && !later && e->instrs + u.at[i] < e->step_end; i++)
        if (e->instrs[u.at[i]].value == name_hash)
            *(ahead ? &later : &ahead) = e->instrs + u.at[i];
    if (ahead && behind && ahead - e->next > NEAR + AHEAD_PER_BEHIND * (e->next - behind))
        ahead = NULL;
    return (clue){slot, ahead, ahead && !behind && !later};
}

typedef struct {
    clue weights[MOST_CLUES], results[MOST_CLUES];
    size_t weight_count, result_count;
    bool has_unplanned; /* some block was made in this step by an op that did not match */
} clues;

static clues gather(const ebb_executor *e, uint64_t name_hash, ebb_operands operands) {
    clues c;
    c.weight_count = c.result_count = c.has_unplanned = 0;
    for (size_t i = 0; i < EBB_MIN(operands.count, MOST_CLUES); i++) {
        uint64_t offset_bytes = ebb_operand_offset(e, operands, i);
        uint32_t slot = ebb_slot_holding(&e->arena, offset_bytes);
        if (slot == EBB_NONE) {
            const ebb_heap_block *block = ebb_heap_find(e->arena.heap, offset_bytes);
            c.has_unplanned |=
                block && block->unplanned && block->alloc_order >= e->step_alloc_order;
            continue;
        }
        const ebb_slot *state = &e->arena.slots[slot];
        ebb_slot_role role = ebb_planned_slot(&e->arena, slot)->role;
        if (role == EBB_SLOT_WEIGHT)
            c.weights[c.weight_count++] = read_clue(e, slot, name_hash);
        else if (role == EBB_SLOT_RESULT && !state->late_free && !state->adopted)
            c.results[c.result_count++] = read_clue(e, slot, name_hash);
    }
    return c;
}

static const ebb_plan_instr *furthest(const clue *all, size_t count) {
    const ebb_plan_instr *op = NULL;
    for (const clue *c = all; c < all + count; c++)
        op = c->op && (!op || c->op > op) ? c->op : op;
    return op;
}

static const ebb_plan_instr *match_results(const ebb_executor *e, const clues *c) {
    const ebb_plan_instr *op = NULL;
    for (const clue *each = c->results; each < c->results + c->result_count; each++)
        op = each->is_only && (!op || each->op < op) ? each->op : op;
    if (op || c->has_unplanned)
        return op;
    op = furthest(c->results, c->result_count);
    for (size_t i = 0; op && i < c->result_count; i++)
        op = ebb_op_uses_slot(e, op, c->results[i].slot) ? op : NULL;
    return op;
}

const ebb_plan_instr *ebb_match_op(const ebb_executor *e, uint64_t name_hash, ebb_operands operands,
                                   const ebb_plan_instr *by_name) {
    clues c = gather(e, name_hash, operands);
    if (c.weight_count) { /* results tell apart the uses of a weight in a loop */
        const ebb_plan_instr *op = match_results(e, &c);
        return op && ebb_op_uses_slot(e, op, c.weights->slot) ? op
                                                              : furthest(c.weights, c.weight_count);
    }
    if (!c.result_count)
        return c.has_unplanned ? NULL : by_name;
    const ebb_plan_instr *op = match_results(e, &c);
    return op && op - e->next <= NEAR + (e->step_end - e->step_begin) / STEP_PER_JUMP ? op : NULL;
}
