/* Looks up the ops that use a slot's block, which a flexible plan lists. */
#ifndef EBB_LIB_RUNTIME_SLOT_USES_H
#define EBB_LIB_RUNTIME_SLOT_USES_H

#include "base/binary_search.h"
#include "lib/runtime/executor.h"

typedef struct {
    const uint32_t *at; /* each op's instruction, in order */
    size_t count;
} ebb_slot_uses;

static inline ebb_slot_uses ebb_uses_of_slot(const ebb_executor *e, uint32_t slot) {
    const ebb_plan_slot *planned = ebb_planned_slot(&e->arena, slot);
    return (ebb_slot_uses){ebb_compiled_uses(e->arena.plan) + planned->first_use,
                           planned->use_count};
}

/* The index of the first use at or after an instruction, or their count. */
static inline size_t ebb_first_use_from(const ebb_executor *e, ebb_slot_uses uses,
                                        const ebb_plan_instr *instr) {
    return EBB_PARTITION_POINT(i, uses.count, e->instrs + uses.at[i] < instr);
}

static inline bool ebb_op_uses_slot(const ebb_executor *e, const ebb_plan_instr *op,
                                    uint32_t slot) {
    ebb_slot_uses uses = ebb_uses_of_slot(e, slot);
    size_t i = ebb_first_use_from(e, uses, op);
    return i < uses.count && e->instrs + uses.at[i] == op;
}

#endif
