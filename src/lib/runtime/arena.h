/* The memory of the plan that is being executed. The arena is one address range in which each
 * planned block has a slot. A swapped or stitched block also has a window: addresses of its own,
 * mapped onto whole pages of the arena.
 *
 * A slot gets frames and mappings on first use, so blocks that were allocated before the plan was
 * attached keep their pages until the plan needs them. */
#ifndef EBB_LIB_RUNTIME_ARENA_H
#define EBB_LIB_RUNTIME_ARENA_H

#include "lib/runtime/heap.h"
#include "lib/runtime/pager.h"

typedef struct {
    uint64_t offset_bytes;            /* of its address */
    uint64_t size_bytes, alloc_order; /* of its block */
    uint32_t *frames;                 /* of a window's pages */
    struct ebb_slot_copy *copy;       /* while swapping out or in; see slot_copies.h */
    uint64_t mapped_in;               /* the arena's generation when it was mapped, or 0 */
    uint32_t ordinal;                 /* of an adopted block */
    int thread;                       /* that allocated its block */
    uint64_t heap_offset_bytes;       /* of its block, if `in_heap` or `binds_later` */
    uint8_t residency;
    bool in_heap;     /* see heap_slots.h */
    bool binds_later; /* once the plan is flexible */
    bool window_lent; /* a block has moved to the heap, and may still have the window's addresses */
    bool adopted;     /* its block came from the heap and kept its address */
    bool late_free;   /* its block is still live after its planned free */
    bool pinned;      /* in use by an open op that is not in the plan */
    bool no_swap;     /* its block may not be swapped */
} ebb_slot;

static inline bool ebb_slot_uses_frames(const ebb_slot *slot) {
    return slot->residency != EBB_SLOT_EMPTY && slot->residency != EBB_SWAPPED &&
           slot->residency != EBB_DROPPED;
}

/* See frame_order.h. A gap lies between two pages whose frames are not consecutive. */
typedef struct {
    bool sort_is_due;
    size_t sorted_gaps; /* that the last sort left */
    size_t added_gaps;  /* beyond those, summed over the steps since */
} ebb_frame_order;

typedef struct {
    const ebb_compiled_plan *plan;
    ebb_pager *pager;
    ebb_heap *heap;
    bool flexible;         /* as the plan is, or since a step outgrew it */
    uint64_t offset_bytes; /* of the arena, which the windows follow */
    uint64_t generation;   /* incremented when an arena page is unmapped */
    uint32_t page_count;
    uint32_t *frames; /* by page of the arena; EBB_NONE until needed */
    uint32_t *homes;  /* by page: the frame that it had once they were sorted, or EBB_NONE */
    bool *mapped;     /* whether the arena's own address is on that frame */
    ebb_slot *slots;
    ebb_map slot_by_offset;      /* the slot of each block, by its offset */
    ebb_map slot_by_heap_offset; /* the same for the slots that are `in_heap` */
    uint32_t slot_being_mapped;  /* or EBB_NONE */
    ebb_frame_order order;
} ebb_arena;

void ebb_arena_init(ebb_arena *arena, const ebb_compiled_plan *plan, ebb_pager *pager,
                    ebb_heap *heap);
void ebb_arena_free(ebb_arena *arena);

/* Reserves addresses from the heap, with every slot empty. False if none are free, or they are
 * busy. */
bool ebb_arena_open(ebb_arena *arena);

/* Waits for all copies, and returns blocks to the heap and frames to the pager. No data moves. A
 * dropped block's pages are left unmapped. */
void ebb_arena_close(ebb_arena *arena);

/* Moves a heap block into a live-in block's window without changing its address, and swaps it out
 * if the plan has it so. False if its size or alignment does not match, or it may not be swapped.
 * Also if it has another window's addresses, which that slot takes back once the heap lacks it. */
bool ebb_arena_adopt(ebb_arena *arena, const ebb_live_in_block *live_in, ebb_heap_block *block);

/* The reverse, for any window's block. No data moves, and the slot is left empty. Returns the
 * block, or NULL if blocked work is using it. */
ebb_heap_block *ebb_arena_move_out(ebb_arena *arena, uint32_t slot);

/* Whether a slot whose block was moved out has its addresses again. */
bool ebb_arena_reclaim_window(ebb_arena *arena, uint32_t slot);

/* Whether the addresses belong to the arena and its windows, and so are not the heap's to reuse. */
bool ebb_arena_has_reserved(const ebb_arena *arena, uint64_t offset_bytes);

/* The pages of the arena under one of a slot's extents. */
ebb_page_range ebb_arena_pages_under(const ebb_arena *arena, const ebb_extent *extent);

/* Unmaps the arena's own addresses under windows that are about to get its frames. */
void ebb_arena_unmap_under(ebb_arena *arena, const uint32_t *slots, size_t count);

/* Frees the frames of arena pages that hold no block and are not busy. */
void ebb_arena_give_up_frames(ebb_arena *arena, ebb_page_range range);
bool ebb_arena_page_is_busy(const ebb_arena *arena, uint32_t page);
bool ebb_arena_window_is_busy(const ebb_arena *arena, uint32_t slot);

static inline bool ebb_arena_is_ready(const ebb_arena *arena, uint32_t slot) {
    return arena->slots[slot].mapped_in == arena->generation;
}

/* Gives a slot frames and maps them, once its size is set. False if there are not enough frames. */
bool ebb_arena_map_slot(ebb_arena *arena, uint32_t slot);

/* Call when a window's block is freed. The block must be resident. */
void ebb_arena_release_window(ebb_arena *arena, uint32_t slot);

/* Gives up the contents of a resident window, whose block keeps its address. */
void ebb_arena_drop(ebb_arena *arena, uint32_t slot);

bool ebb_arena_overlap(const ebb_arena *arena, uint32_t slot, uint32_t other);

/* Whether an offset lies in the arena or one of its windows. */
bool ebb_arena_contains(const ebb_arena *arena, uint64_t offset_bytes);

/* The pages at a slot's address, and those of them that its block fills. */
ebb_page_range ebb_arena_pages(const ebb_arena *arena, uint32_t slot);
ebb_page_range ebb_arena_filled_pages(const ebb_arena *arena, uint32_t slot);

static inline const ebb_plan_slot *ebb_planned_slot(const ebb_arena *arena, uint32_t slot) {
    return &ebb_compiled_slots(arena->plan)[slot];
}

#endif
