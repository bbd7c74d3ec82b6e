#include "lib/runtime/vacate.h"

#include "lib/runtime/heap_slots.h"
#include "lib/runtime/slot_uses.h"

bool ebb_executor_vacate(ebb_executor *e, uint32_t index) {
    ebb_slot *slot = &e->arena.slots[index];
    if (slot->residency == EBB_SLOT_EMPTY)
        return true;
    const ebb_heap_block *block =
        ebb_executor_is_flexible(e) && slot->frames ? ebb_arena_move_out(&e->arena, index) : NULL;
    if (!block)
        return false;
    e->left_window = true;
    if (!slot->late_free)
        ebb_heap_slot_bind(&e->arena, index, block);
    ebb_executor_end_late_free(e, index);
    return true;
}

/* In instructions. The use may be in the next step. */
static size_t distance_to_use(const ebb_executor *e, uint32_t slot) {
    ebb_slot_uses uses = ebb_uses_of_slot(e, slot);
    size_t count = e->arena.plan->instr_count, next = (size_t)(e->next - e->instrs);
    if (!uses.count)
        return count;
    return (uses.at[ebb_first_use_from(e, uses, e->next) % uses.count] + count - next) % count;
}

bool ebb_executor_vacate_any(ebb_executor *e) {
    uint32_t best = EBB_NONE;
    size_t most = 0;
    for (uint32_t index = 0; ebb_executor_is_flexible(e) && index < e->arena.plan->slot_count;
         index++) {
        const ebb_slot *slot = &e->arena.slots[index];
        if (!slot->frames || !ebb_slot_uses_frames(slot))
            continue;
        size_t distance = distance_to_use(e, index);
        best = distance >= most ? index : best;
        most = EBB_MAX(most, distance);
    }
    return best != EBB_NONE && ebb_executor_vacate(e, best);
}

void ebb_executor_restore_slots(ebb_executor *e) {
    ebb_arena *a = &e->arena;
    if (!ebb_executor_is_flexible(e))
        return;
    for (size_t i = e->late_free.count; i-- > 0;)
        ebb_executor_vacate(e, e->late_free.at[i]);
    /* The live-in blocks describe the end of a cycle, which may have several marks. */
    for (uint32_t i = 0; a->plan->marks_per_cycle == 1 && i < a->plan->live_in_count; i++) {
        const ebb_live_in_block *live_in = &ebb_compiled_live_ins(a->plan)[i];
        if (live_in->ordinal != EBB_NONE && a->slots[live_in->slot].in_heap &&
            a->slots[live_in->slot].frames)
            ebb_heap_slot_return(a, live_in);
    }
}
