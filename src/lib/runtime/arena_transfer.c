/* Moves blocks and their frames between the heap and the arena, with no copy. Declared in arena.h.
 */
#include "lib/runtime/arena_internal.h"
#include "lib/runtime/slot_copies.h"

static bool holds_frames(const ebb_arena *a, uint32_t slot) {
    return ebb_slot_uses_frames(&a->slots[slot]) ||
           (a->slots[slot].frames && ebb_arena_window_is_busy(a, slot));
}

/* Whether the frames under an empty slot can be given up. */
static bool has_idle_frames(const ebb_arena *a, uint32_t slot) {
    for (uint32_t i = 0; i < ebb_planned_slot(a, slot)->window_pages; i++)
        if (ebb_arena_page_is_busy(a, ebb_arena_page_under_window(a, slot, i)))
            return false;
    for (uint32_t other = 0; other < a->plan->slot_count; other++)
        if (holds_frames(a, other) && ebb_arena_overlap(a, slot, other))
            return false;
    return true;
}

bool ebb_arena_adopt(ebb_arena *a, const ebb_live_in_block *live_in, ebb_heap_block *block) {
    uint32_t slot = live_in->slot;
    bool swapped = live_in->residency == EBB_SWAPPED;
    bool replaces_frames = !swapped && a->slots[slot].in_heap;
    uint64_t page_bytes = a->plan->page_bytes;
    uint32_t count = ebb_planned_slot(a, slot)->window_pages;
    if (block->offset_bytes % page_bytes || block->held_bytes != count * page_bytes ||
        block->no_swap || ebb_arena_has_reserved(a, block->offset_bytes) ||
        (replaces_frames && !has_idle_frames(a, slot)))
        return false;
    ebb_page_range range = ebb_pager_range(a->pager, block->offset_bytes, block->held_bytes);
    a->pager->epoch++;
    if (!(swapped ? ebb_pager_evict(a->pager, range)
                  : ebb_pager_fetch(a->pager, range, false) && ebb_pager_pin(a->pager, range)))
        return false;
    for (uint32_t i = 0; replaces_frames && i < ebb_planned_slot(a, slot)->extent_count; i++)
        ebb_arena_give_up_frames(a, ebb_arena_pages_under(a, &ebb_arena_extents_of(a, slot)[i]));
    ebb_slot *s = &a->slots[slot];
    *s = (ebb_slot){block->offset_bytes,
                    block->size_bytes,
                    block->alloc_order,
                    s->frames,
                    .ordinal = block->ordinal,
                    .thread = block->thread,
                    .residency = swapped ? EBB_SWAPPED : EBB_RESIDENT,
                    .mapped_in = swapped || a->pager->backend->remaps ? 0 : a->generation,
                    .adopted = true};
    for (uint32_t i = 0; i < count; i++) {
        s->frames[i] = ebb_pager_detach(a->pager, range.first + i);
        if (!swapped) /* any frame can back an arena page */
            a->frames[ebb_arena_page_under_window(a, slot, i)] = s->frames[i];
    }
    ebb_arena_set_window_slot(a, slot, slot);
    ebb_map_put(&a->slot_by_offset, s->offset_bytes, slot);
    ebb_heap_remove(a->heap, block);
    if (live_in->residency == EBB_SWAPPING_OUT)
        ebb_arena_start(a, slot, EBB_OUT);
    return true;
}

static ebb_heap_block *move_to_heap(ebb_arena *a, uint32_t slot) {
    ebb_backend *backend = a->pager->backend;
    const ebb_slot *s = &a->slots[slot];
    ebb_page_range range = ebb_arena_filled_pages(a, slot);
    bool window = ebb_planned_slot(a, slot)->window_pages;
    if (s->residency == EBB_SWAPPED && !backend->remaps)
        backend->expose(backend, range.first, range.end - range.first);
    for (uint32_t page = range.first; page < range.end; page++) {
        if (s->residency == EBB_SWAPPED)
            ebb_pager_attach(a->pager, page, EBB_SLOW);
        else if (s->residency != EBB_DROPPED && !a->pager->pages.at[page].users)
            ebb_pager_attach(a->pager, page,
                             ebb_arena_remove_frame(a, window ? ebb_arena_page_under_window(
                                                                    a, slot, page - range.first)
                                                              : page - ebb_arena_first_page(a)));
    }
    ebb_pager_use(a->pager, range);
    ebb_arena_set_window_slot(a, slot, EBB_NONE);
    return ebb_heap_add(a->heap, (ebb_heap_block){s->offset_bytes, ebb_arena_filled_bytes(a, slot),
                                                  s->size_bytes, s->alloc_order, s->ordinal, 0,
                                                  s->no_swap, s->thread});
}

ebb_heap_block *ebb_arena_move_out(ebb_arena *a, uint32_t slot) {
    ebb_slot *s = &a->slots[slot];
    ebb_arena_await(a, slot);
    if (ebb_arena_window_is_busy(a, slot))
        return NULL;
    ebb_page_range filled = ebb_arena_filled_pages(a, slot);
    for (uint32_t i = 0; s->residency == EBB_RESIDENT && i < filled.end - filled.first; i++) {
        uint32_t page = ebb_arena_page_under_window(a, slot, i);
        ebb_arena_unmap_plain(a, (ebb_page_range){page, page + 1});
    }
    ebb_heap_block *block = move_to_heap(a, slot);
    ebb_pager_put_unused_first(a->pager);
    ebb_map_take(&a->slot_by_offset, s->offset_bytes);
    a->generation++;
    bool lent = !s->adopted, pinned = s->pinned, late_free = s->late_free;
    if (s->adopted)
        ebb_arena_reset_slot(a, slot);
    s->residency = EBB_SLOT_EMPTY;
    s->mapped_in = 0;
    s->window_lent |= lent;
    s->pinned = pinned;
    s->late_free = late_free;
    return block;
}

bool ebb_arena_reclaim_window(ebb_arena *a, uint32_t slot) {
    if (ebb_heap_find(a->heap, a->slots[slot].offset_bytes) ||
        !ebb_pager_evict(a->pager, ebb_arena_pages(a, slot)))
        return false;
    ebb_arena_set_window_slot(a, slot, slot);
    a->slots[slot].window_lent = false;
    return true;
}

static void leave_busy_windows_mapped(ebb_arena *a, ebb_residency residency) {
    ebb_backend *backend = a->pager->backend;
    for (uint32_t slot = 0; backend->is_busy && slot < a->plan->slot_count; slot++) {
        if (a->slots[slot].residency != residency || !a->slots[slot].mapped_in)
            continue;
        for (uint32_t i = 0; i < ebb_planned_slot(a, slot)->window_pages; i++) {
            uint32_t page = ebb_arena_window_of(a, slot).first + i,
                     under = ebb_arena_page_under_window(a, slot, i);
            if (a->frames[under] == a->slots[slot].frames[i] && backend->is_busy(backend, page))
                ebb_pager_attach(a->pager, page, ebb_arena_remove_frame(a, under));
        }
    }
}

/* A busy frame must not be reused yet, so the pager gets it as the frame of an unused page. */
static void leave_busy_frames_mapped(ebb_arena *a) {
    ebb_backend *backend = a->pager->backend;
    for (uint32_t page = 0; backend->is_busy && page < a->page_count; page++)
        if (a->mapped[page] && a->frames[page] != EBB_NONE &&
            backend->is_busy(backend, ebb_arena_first_page(a) + page))
            ebb_pager_attach(a->pager, ebb_arena_first_page(a) + page,
                             ebb_arena_remove_frame(a, page));
    leave_busy_windows_mapped(a, EBB_SLOT_EMPTY);
    leave_busy_windows_mapped(a, EBB_DROPPED); /* last, since a rebuild would wait for the frame */
}

static bool belongs_to_pager(const ebb_arena *a, uint32_t page) {
    return a->pager->pages.at[page].frame != EBB_UNMAPPED;
}

void ebb_arena_close(ebb_arena *a) {
    ebb_free_ranges_add(&a->heap->gaps, a->offset_bytes, ebb_arena_region_bytes(a));
    for (uint32_t slot = 0; slot < a->plan->slot_count; slot++)
        ebb_arena_await(a, slot);
    for (uint32_t slot = 0; slot < a->plan->slot_count; slot++)
        if (a->slots[slot].residency != EBB_SLOT_EMPTY)
            move_to_heap(a, slot);
    for (ebb_pair at = {a->offset_bytes, 0};
         ebb_tree_ceiling(&a->heap->by_offset, at, &at) && ebb_arena_has_reserved(a, at.first);
         at = (ebb_pair){at.first + 1, 0})
        ebb_free_ranges_take_at(&a->heap->gaps, at.first, a->heap->blocks.at[at.second].held_bytes);
    ebb_page_range region = ebb_pager_range(a->pager, a->offset_bytes, ebb_arena_region_bytes(a));
    leave_busy_frames_mapped(a);
    for (uint32_t page = region.first; page < region.end; page++)
        a->pager->pages.at[page].slot = EBB_NONE;
    for (uint32_t first = region.first, end; first < region.end; first = end + 1) {
        for (end = first; end < region.end && !belongs_to_pager(a, end);)
            end++;
        if (end > first)
            a->pager->backend->unmap(a->pager->backend, first, end - first);
        ebb_backend_free_slow(a->pager->backend, first, end);
    }
    for (uint32_t page = a->page_count; page-- > 0;)
        if (a->frames[page] != EBB_NONE)
            ebb_pager_free_frame(a->pager, ebb_arena_remove_frame(a, page));
    ebb_pager_put_unused_first(a->pager);
    ebb_map_free(&a->slot_by_offset);
    ebb_map_free(&a->slot_by_heap_offset);
}
