/* The copies that swap windows out and in. Windows with consecutive addresses can share one copy,
 * which on the CPU costs little more than one window's. */
#ifndef EBB_LIB_RUNTIME_SLOT_COPIES_H
#define EBB_LIB_RUNTIME_SLOT_COPIES_H

#include "lib/runtime/arena.h"

/* Whether a window is resident, for a copy out, or swapped, for a copy in. */
static inline bool ebb_slot_is_ready_to_copy(const ebb_slot *slot, ebb_direction direction) {
    return slot->residency == (direction == EBB_OUT ? EBB_RESIDENT : EBB_SWAPPED);
}

/* Starts one copy for windows that are ready to copy, and whose filled pages are consecutive. There
 * may be several only if the backend remaps. On failure their blocks stay where they were. */
bool ebb_arena_start_together(ebb_arena *arena, const uint32_t *slots, size_t count,
                              ebb_direction direction);

/* The same for one window. Does nothing if it is not ready to copy. */
bool ebb_arena_start(ebb_arena *arena, uint32_t slot, ebb_direction direction);

/* Waits for a slot's copy, if it has one, and so ends the swap of every window that shares it. On
 * failure their blocks stay where they were. */
bool ebb_arena_await(ebb_arena *arena, uint32_t slot);

#endif
