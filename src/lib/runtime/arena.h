/* The memory of a plan that is being followed: its slots, the frames under them, and the copies of
 * its windows. A slot gets frames and mappings when it is first used after joining, so blocks from
 * before keep their pages until the plan needs them. */
#ifndef EBB_LIB_RUNTIME_ARENA_H
#define EBB_LIB_RUNTIME_ARENA_H

#include "lib/runtime/heap.h"
#include "lib/runtime/pager.h"

typedef struct {
    uint64_t offset_bytes;      /* of its address */
    uint64_t size_bytes, birth; /* of its block */
    uint32_t *frames;           /* of a window's pages */
    ebb_copy *copy;             /* while leaving or arriving */
    uint64_t claimed_in;        /* a generation of the arena, or 0 */
    uint32_t ordinal;           /* of an adopted block */
    int thread;                 /* that made its block */
    uint8_t presence;
    bool adopted;  /* its block came from the heap, and brought its address */
    bool overdue;  /* its block has outlived the plan's expectation */
    bool pinned;   /* by an open op that the plan does not know */
    bool anchored; /* its block may not be swapped */
} ebb_slot;

typedef struct {
    const ebb_compiled_plan *script;
    ebb_pager *pager;
    ebb_heap *heap;
    uint64_t offset_bytes; /* of the arena, which the windows follow */
    uint64_t generation;   /* rises when a page of it is unmapped */
    uint32_t page_count;
    uint32_t *frames; /* by page of the arena; EBB_NONE until needed */
    bool *mapped;     /* whether the arena's own address is on that frame */
    ebb_slot *slots;
    ebb_map occupants; /* the slot of each block, by its offset */
} ebb_arena;

void ebb_arena_init(ebb_arena *arena, const ebb_compiled_plan *script, ebb_pager *pager,
                    ebb_heap *heap);
void ebb_arena_free(ebb_arena *arena);

/* Takes addresses from the heap, and begins with every slot empty. False if they have run out, or
 * are busy. */
bool ebb_arena_open(ebb_arena *arena);

/* Ends every copy, and hands each block and frame to the heap and the pager. Nothing moves. */
void ebb_arena_close(ebb_arena *arena);

/* Makes a heap block the occupant of a window, present or absent. False if it does not suit. */
bool ebb_arena_adopt(ebb_arena *arena, uint32_t slot, ebb_heap_block *block, bool absent);

static inline bool ebb_arena_is_ready(const ebb_arena *arena, uint32_t slot) {
    return arena->slots[slot].claimed_in == arena->generation;
}

/* Makes a slot ready to hold bytes. False if there are no frames for it. */
bool ebb_arena_map_slot(ebb_arena *arena, uint32_t slot);

/* What follows the end of a window's block, which must have been present. */
void ebb_arena_release_window(ebb_arena *arena, uint32_t slot);

/* Each does nothing to a slot in any other state. On failure the block stays where it was. */
bool ebb_arena_start(ebb_arena *arena, uint32_t slot, ebb_direction way); /* present, or absent */
bool ebb_arena_await(ebb_arena *arena, uint32_t slot);                    /* leaving or arriving */

bool ebb_arena_overlap(const ebb_arena *arena, uint32_t slot, uint32_t other);

/* Whether a byte is at one of its addresses. */
bool ebb_arena_contains(const ebb_arena *arena, uint64_t offset_bytes);

/* The pages at a slot's address. */
ebb_page_range ebb_arena_pages(const ebb_arena *arena, uint32_t slot);

static inline const ebb_plan_slot *ebb_planned_slot(const ebb_arena *arena, uint32_t slot) {
    return &ebb_compiled_slots(arena->script)[slot];
}

#endif
