#include "lib/runtime/state_slots.h"

#include "lib/runtime/heap_slots.h"
#include "lib/runtime/slot_uses.h"
#include "lib/runtime/vacate.h"

static int by_pair(const void *left, const void *right) {
    const ebb_pair *a = left, *b = right;
    EBB_ORDER_BY(a->first, b->first);
    return EBB_COMPARE(a->second, b->second);
}

void ebb_list_state_uses(ebb_executor *e) {
    const ebb_compiled_plan *plan = e->arena.plan;
    for (uint32_t slot = 0; slot < plan->slot_count; slot++) {
        const ebb_plan_slot *planned = &ebb_compiled_slots(plan)[slot];
        for (uint32_t i = 0; planned->role == EBB_SLOT_STATE && i < planned->use_count; i++)
            EBB_PUSH(e->state_uses, {ebb_compiled_uses(plan)[planned->first_use + i], slot});
    }
    EBB_SORT(e->state_uses, by_pair);
}

static bool holds_operand(const ebb_executor *e, uint32_t slot, ebb_operands operands) {
    for (size_t i = 0; i < operands.count; i++)
        if (ebb_slot_holding(&e->arena, ebb_operand_offset(e, operands, i)) == slot)
            return true;
    return false;
}

/* One of the op's slots for state that none of its blocks has, or EBB_NONE. */
static uint32_t find_state_slot(const ebb_executor *e, size_t first, uint64_t size_bytes,
                                ebb_operands operands) {
    const ebb_pair *all = e->state_uses.at;
    for (size_t i = first; i < e->state_uses.count && all[i].first == all[first].first; i++) {
        uint32_t slot = (uint32_t)all[i].second;
        if (ebb_planned_slot(&e->arena, slot)->size_bytes == size_bytes &&
            !holds_operand(e, slot, operands))
            return slot;
    }
    return EBB_NONE;
}

static bool clear_slot(ebb_executor *e, uint32_t slot) {
    if (!ebb_executor_vacate(e, slot))
        return false;
    ebb_heap_slot_unbind(&e->arena, slot);
    return true;
}

static void identify(ebb_executor *e, const ebb_plan_instr *op, size_t first, uint64_t offset_bytes,
                     ebb_operands operands) {
    ebb_arena *a = &e->arena;
    uint32_t old = ebb_slot_holding(a, offset_bytes);
    if (old != EBB_NONE &&
        (ebb_planned_slot(a, old)->role != EBB_SLOT_STATE || ebb_op_uses_slot(e, op, old)))
        return;
    const ebb_heap_block *block = ebb_heap_find(a->heap, offset_bytes);
    if (block ? block->alloc_order >= e->step_alloc_order : old == EBB_NONE)
        return;
    uint64_t first_byte = block ? block->offset_bytes : a->slots[old].offset_bytes;
    uint32_t slot =
        find_state_slot(e, first, block ? block->size_bytes : a->slots[old].size_bytes, operands);
    if (slot != EBB_NONE && (old == EBB_NONE || clear_slot(e, old)) && clear_slot(e, slot))
        ebb_heap_slot_bind(a, slot, ebb_heap_find(a->heap, first_byte));
}

void ebb_identify_state(ebb_executor *e, const ebb_plan_instr *op, ebb_operands operands) {
    uint64_t number = (uint64_t)(op - e->instrs);
    size_t first = EBB_PARTITION_POINT(i, e->state_uses.count, e->state_uses.at[i].first < number);
    if (first == e->state_uses.count || e->state_uses.at[first].first != number)
        return;
    for (size_t i = 0; i < operands.count; i++)
        identify(e, op, first, ebb_operand_offset(e, operands, i), operands);
}
