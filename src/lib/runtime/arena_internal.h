/* What arena.c and arena_transfer.c share: where a slot's pages and frames are. */
#ifndef EBB_LIB_RUNTIME_ARENA_INTERNAL_H
#define EBB_LIB_RUNTIME_ARENA_INTERNAL_H

#include "lib/runtime/arena.h"

static inline const ebb_extent *ebb_arena_extents_of(const ebb_arena *a, uint32_t slot) {
    return &ebb_compiled_extents(a->plan)[ebb_planned_slot(a, slot)->first_extent];
}

static inline uint32_t ebb_arena_first_page(const ebb_arena *a) {
    return (uint32_t)(a->offset_bytes / a->plan->page_bytes);
}

/* The arena page that a window's page lies on. */
static inline uint32_t ebb_arena_page_under_window(const ebb_arena *a, uint32_t slot,
                                                   uint32_t index) {
    for (const ebb_extent *extent = ebb_arena_extents_of(a, slot);; extent++) {
        ebb_page_range range = ebb_arena_pages_under(a, extent);
        if (index < range.end - range.first)
            return range.first + index;
        index -= range.end - range.first;
    }
}

static inline uint64_t ebb_arena_held_bytes(const ebb_arena *a, uint32_t slot) {
    uint32_t pages = ebb_planned_slot(a, slot)->window_pages;
    return pages ? pages * a->plan->page_bytes
                 : ebb_round_up(a->slots[slot].size_bytes, a->heap->alignment_bytes);
}

static inline ebb_pages ebb_arena_window_of(const ebb_arena *a, uint32_t slot) {
    ebb_page_range range = ebb_arena_pages(a, slot);
    return (ebb_pages){range.first, range.end - range.first, a->slots[slot].frames};
}

/* A shorter batch's block fills only the first pages of its window, and only those are copied. */
static inline uint64_t ebb_arena_filled_bytes(const ebb_arena *a, uint32_t slot) {
    if (a->slots[slot].adopted)
        return ebb_arena_held_bytes(a, slot);
    return EBB_MIN(ebb_arena_held_bytes(a, slot),
                   ebb_round_up(a->slots[slot].size_bytes, a->plan->page_bytes));
}

static inline void ebb_arena_set_window_slot(ebb_arena *a, uint32_t slot, uint32_t value) {
    ebb_page_range range = ebb_arena_pages(a, slot);
    for (uint32_t page = range.first; page < range.end; page++)
        a->pager->pages.at[page].slot = value;
}

static inline void ebb_arena_reset_slot(ebb_arena *a, uint32_t slot) {
    a->slots[slot] = (ebb_slot){a->offset_bytes + ebb_planned_slot(a, slot)->offset_bytes,
                                .frames = a->slots[slot].frames, .ordinal = EBB_NONE};
}

static inline uint64_t ebb_arena_region_bytes(const ebb_arena *a) {
    return EBB_MAX(a->plan->arena_bytes + a->plan->windows_bytes, a->plan->page_bytes);
}

/* Removes an arena page's frame, for the caller to give to the pager. */
static inline uint32_t ebb_arena_remove_frame(ebb_arena *a, uint32_t page) {
    uint32_t frame = a->frames[page];
    a->frames[page] = EBB_NONE;
    return frame;
}

/* Unmaps the arena's own addresses for these pages, which keep their frames. */
void ebb_arena_unmap_plain(ebb_arena *arena, ebb_page_range range);

#endif
