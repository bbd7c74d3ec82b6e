/* Under a flexible plan, a slot's block may live in the heap: because its size depends on the data,
 * it is too large for the slot, or the slot's pages are taken. The slot then only says which block
 * the plan's instructions mean, and the pager carries them out. To the arena the slot is empty. */
#ifndef EBB_LIB_RUNTIME_HEAP_SLOTS_H
#define EBB_LIB_RUNTIME_HEAP_SLOTS_H

#include "lib/runtime/arena.h"

/* Makes a heap block the slot's, in place of any earlier one. Does nothing if the slot holds a
 * block in the arena. */
void ebb_heap_slot_bind(ebb_arena *arena, uint32_t slot, const ebb_heap_block *block);
void ebb_heap_slot_unbind(ebb_arena *arena, uint32_t slot); /* if it is bound */

/* Under a fixed plan no slot is bound. The first notes a persistent block's slot, and the second
 * binds all such blocks that still live, when the plan becomes flexible. */
void ebb_heap_slot_bind_later(ebb_arena *arena, uint32_t slot, const ebb_heap_block *block);
void ebb_heap_slots_bind_waiting(ebb_arena *arena);

/* The block of a slot that is bound. */
static inline ebb_heap_block *ebb_heap_slot_block(const ebb_arena *arena, uint32_t slot) {
    return ebb_heap_find(arena->heap, arena->slots[slot].heap_offset_bytes);
}

/* The slot of the block that holds a byte, in the arena or the heap; or EBB_NONE. A block that lies
 * directly in the arena is found only by its first byte. */
uint32_t ebb_slot_holding(const ebb_arena *arena, uint64_t offset_bytes);

/* Runs a swap instruction for a slot that is bound. Returns the bytes that it sends out. */
uint64_t ebb_heap_slot_swap(ebb_arena *arena, const ebb_plan_instr *instr);

/* Whether a bound slot's block has whole pages to itself, which nothing is using. Only then may the
 * second give up its contents. */
bool ebb_heap_slot_can_drop(const ebb_arena *arena, uint32_t slot);
void ebb_heap_slot_drop(ebb_arena *arena, uint32_t slot);

/* Call at a step boundary, with no op open. Puts a bound persistent block back in its window. */
void ebb_heap_slot_return(ebb_arena *arena, const ebb_live_in_block *live_in);

#endif
