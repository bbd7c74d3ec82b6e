#include "lib/runtime/arena.h"

#include <string.h>

void ebb_arena_init(ebb_arena *a, const ebb_compiled_plan *plan, ebb_pager *pager, ebb_heap *heap) {
    uint32_t page_count = (uint32_t)(plan->arena_bytes / plan->page_bytes);
    *a = (ebb_arena){plan,
                     pager,
                     heap,
                     .generation = 1,
                     .page_count = page_count,
                     .frames = EBB_NEW(uint32_t, page_count),
                     .mapped = EBB_NEW(bool, page_count),
                     .slots = EBB_NEW(ebb_slot, plan->slot_count),
                     .slot_being_mapped = EBB_NONE};
    for (uint32_t slot = 0; slot < plan->slot_count; slot++)
        if (ebb_planned_slot(a, slot)->window_pages)
            a->slots[slot].frames = EBB_NEW(uint32_t, ebb_planned_slot(a, slot)->window_pages);
}

void ebb_arena_free(ebb_arena *a) {
    for (uint32_t slot = 0; a->plan && slot < a->plan->slot_count; slot++)
        free(a->slots[slot].frames);
    free(a->slots);
    free(a->frames);
    free(a->mapped);
    ebb_map_free(&a->slot_by_offset);
    ebb_map_free(&a->slot_by_heap_offset);
}

static const ebb_extent *extents_of(const ebb_arena *a, uint32_t slot) {
    return &ebb_compiled_extents(a->plan)[ebb_planned_slot(a, slot)->first_extent];
}

ebb_page_range ebb_arena_pages_under(const ebb_arena *a, const ebb_extent *extent) {
    uint64_t page_bytes = a->plan->page_bytes;
    return (ebb_page_range){
        (uint32_t)(extent->offset_bytes / page_bytes),
        (uint32_t)ebb_divide_up(extent->offset_bytes + extent->size_bytes, page_bytes)};
}

static uint32_t first_page(const ebb_arena *a) {
    return (uint32_t)(a->offset_bytes / a->plan->page_bytes);
}

/* The arena page that a window's page lies on. */
static uint32_t page_under_window(const ebb_arena *a, uint32_t slot, uint32_t index) {
    for (const ebb_extent *extent = extents_of(a, slot);; extent++) {
        ebb_page_range range = ebb_arena_pages_under(a, extent);
        if (index < range.end - range.first)
            return range.first + index;
        index -= range.end - range.first;
    }
}

static uint64_t held_bytes(const ebb_arena *a, uint32_t slot) {
    uint32_t pages = ebb_planned_slot(a, slot)->window_pages;
    return pages ? pages * a->plan->page_bytes
                 : ebb_round_up(a->slots[slot].size_bytes, a->heap->alignment_bytes);
}

ebb_page_range ebb_arena_pages(const ebb_arena *a, uint32_t slot) {
    return ebb_pager_range(a->pager, a->slots[slot].offset_bytes, held_bytes(a, slot));
}

static ebb_pages window_of(const ebb_arena *a, uint32_t slot) {
    ebb_page_range range = ebb_arena_pages(a, slot);
    return (ebb_pages){range.first, range.end - range.first, a->slots[slot].frames};
}

/* A shorter batch's block fills only the first pages of its window, and only those are copied. */
static uint64_t filled_bytes(const ebb_arena *a, uint32_t slot) {
    if (a->slots[slot].adopted)
        return held_bytes(a, slot);
    return EBB_MIN(held_bytes(a, slot),
                   ebb_round_up(a->slots[slot].size_bytes, a->plan->page_bytes));
}

ebb_page_range ebb_arena_filled_pages(const ebb_arena *a, uint32_t slot) {
    return ebb_pager_range(a->pager, a->slots[slot].offset_bytes, filled_bytes(a, slot));
}

static void set_window_slot(ebb_arena *a, uint32_t slot, uint32_t value) {
    ebb_page_range range = ebb_arena_pages(a, slot);
    for (uint32_t page = range.first; page < range.end; page++)
        a->pager->pages.at[page].slot = value;
}

static void reset_slot(ebb_arena *a, uint32_t slot) {
    a->slots[slot] = (ebb_slot){a->offset_bytes + ebb_planned_slot(a, slot)->offset_bytes,
                                .frames = a->slots[slot].frames, .ordinal = EBB_NONE};
}

static uint64_t region_bytes(const ebb_arena *a) {
    return EBB_MAX(a->plan->arena_bytes + a->plan->windows_bytes, a->plan->page_bytes);
}

bool ebb_arena_has_reserved(const ebb_arena *a, uint64_t offset_bytes) {
    return offset_bytes - a->offset_bytes < region_bytes(a);
}

bool ebb_arena_contains(const ebb_arena *a, uint64_t offset_bytes) {
    uint64_t page = offset_bytes >> a->pager->page_shift;
    uint32_t slot = page < a->pager->pages.count ? a->pager->pages.at[page].slot : EBB_NONE;
    return ebb_arena_has_reserved(a, offset_bytes) ||
           (slot < a->plan->slot_count && a->slots[slot].adopted &&
            offset_bytes - a->slots[slot].offset_bytes < held_bytes(a, slot));
}

bool ebb_arena_open(ebb_arena *a) {
    if (!ebb_free_ranges_take_best_fit(&a->heap->gaps, region_bytes(a), a->plan->page_bytes,
                                       &a->offset_bytes))
        return false;
    ebb_page_range region = ebb_pager_range(a->pager, a->offset_bytes, region_bytes(a));
    if (ebb_backend_is_busy(a->pager->backend, region.first, region.end - region.first)) {
        ebb_free_ranges_add(&a->heap->gaps, a->offset_bytes, region_bytes(a));
        return false;
    }
    ebb_pager_evict(a->pager, region);
    for (uint32_t page = 0; page < a->page_count; page++) {
        a->frames[page] = EBB_NONE;
        a->mapped[page] = false;
    }
    for (uint32_t slot = 0; slot < a->plan->slot_count; slot++) {
        reset_slot(a, slot);
        if (ebb_planned_slot(a, slot)->window_pages && !ebb_planned_slot(a, slot)->persistent)
            set_window_slot(a, slot, slot);
    }
    return true;
}

static void unmap_plain(ebb_arena *a, ebb_page_range range) {
    for (uint32_t first = range.first, end; first < range.end; first = end + 1) {
        for (end = first; end < range.end && a->mapped[end]; end++)
            a->mapped[end] = false;
        if (end == first)
            continue;
        a->pager->backend->unmap(a->pager->backend, first_page(a) + first, end - first);
        a->generation++;
    }
}

/* Removes an arena page's frame, for the caller to give to the pager. */
static uint32_t remove_frame(ebb_arena *a, uint32_t page) {
    uint32_t frame = a->frames[page];
    a->frames[page] = EBB_NONE;
    return frame;
}

void ebb_arena_give_up_frames(ebb_arena *a, ebb_page_range range) {
    unmap_plain(a, range);
    for (uint32_t page = range.end; page-- > range.first;)
        if (a->frames[page] != EBB_NONE) {
            ebb_pager_free_frame(a->pager, remove_frame(a, page));
            a->generation++;
        }
}

bool ebb_arena_page_is_busy(const ebb_arena *a, uint32_t page) {
    return a->mapped[page] && ebb_backend_is_busy(a->pager->backend, first_page(a) + page, 1);
}

bool ebb_arena_window_is_busy(const ebb_arena *a, uint32_t slot) {
    if (!a->pager->backend->is_busy || !a->slots[slot].mapped_in)
        return false;
    ebb_pages window = window_of(a, slot);
    return ebb_backend_is_busy(a->pager->backend, window.first, window.count);
}

/* Whether the frames under an empty slot can be given up. */
static bool has_idle_frames(const ebb_arena *a, uint32_t slot) {
    for (uint32_t i = 0; i < ebb_planned_slot(a, slot)->window_pages; i++)
        if (ebb_arena_page_is_busy(a, page_under_window(a, slot, i)))
            return false;
    for (uint32_t other = 0; other < a->plan->slot_count; other++)
        if ((ebb_slot_uses_frames(&a->slots[other]) || a->pager->backend->is_busy) &&
            ebb_arena_overlap(a, slot, other) &&
            (ebb_slot_uses_frames(&a->slots[other]) ||
             (a->slots[other].frames && ebb_arena_window_is_busy(a, other))))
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
        ebb_arena_give_up_frames(a, ebb_arena_pages_under(a, &extents_of(a, slot)[i]));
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
            a->frames[page_under_window(a, slot, i)] = s->frames[i];
    }
    set_window_slot(a, slot, slot);
    ebb_map_put(&a->slot_by_offset, s->offset_bytes, slot);
    ebb_heap_remove(a->heap, block);
    if (live_in->residency == EBB_SWAPPING_OUT)
        ebb_arena_start(a, slot, EBB_OUT);
    return true;
}

static bool assign_frames(ebb_arena *a, ebb_page_range range) {
    for (uint32_t first = range.first, end; first < range.end; first = end + 1) {
        for (end = first; end < range.end && a->frames[end] == EBB_NONE;)
            end++;
        if (end > first && !ebb_pager_alloc_frames(a->pager, end - first, &a->frames[first], false))
            return false;
    }
    return true;
}

static bool map_plain(ebb_arena *a, ebb_page_range range) {
    ebb_backend *backend = a->pager->backend;
    for (uint32_t first = range.first, end; first < range.end; first = end + 1) {
        for (end = first; end < range.end && !a->mapped[end];)
            end++;
        if (end > first && !backend->map(backend, (ebb_pages){first_page(a) + first, end - first,
                                                              &a->frames[first]}))
            return false;
        for (uint32_t page = first; page < end; page++)
            a->mapped[page] = true;
    }
    return true;
}

static bool map_extents(ebb_arena *a, uint32_t slot) {
    const ebb_plan_slot *planned = ebb_planned_slot(a, slot);
    for (uint32_t i = 0; i < planned->extent_count; i++) {
        ebb_page_range range = ebb_arena_pages_under(a, &extents_of(a, slot)[i]);
        if (!assign_frames(a, range) || (!planned->window_pages && !map_plain(a, range)))
            return false;
        if (planned->window_pages && a->pager->backend->remaps)
            unmap_plain(a, range);
    }
    return true;
}

/* A swap remaps only the filled pages, so any others would keep frames that are reused. */
static ebb_pages pages_to_map(const ebb_arena *a, uint32_t slot) {
    ebb_pages window = window_of(a, slot);
    if (a->pager->backend->remaps)
        window.count = ebb_arena_filled_pages(a, slot).end - window.first;
    return window;
}

bool ebb_arena_map_slot(ebb_arena *a, uint32_t slot) {
    uint32_t count = ebb_planned_slot(a, slot)->window_pages;
    ebb_backend *backend = a->pager->backend;
    ebb_slot *s = &a->slots[slot];
    a->slot_being_mapped = slot;
    bool has_frames = map_extents(a, slot), is_mapped = s->mapped_in;
    a->slot_being_mapped = EBB_NONE;
    if (!has_frames)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t frame = a->frames[page_under_window(a, slot, i)];
        is_mapped &= s->frames[i] == frame;
        s->frames[i] = frame;
    }
    s->mapped_in = 0;
    bool arrives_mapped = backend->remaps && s->residency == EBB_SWAPPED;
    if (count && !is_mapped && !arrives_mapped && !backend->map(backend, pages_to_map(a, slot)))
        return false;
    s->mapped_in = count && backend->remaps ? 0 : a->generation;
    return true;
}

void ebb_arena_sort_frames(ebb_arena *a) {
    bool *stays = EBB_NEW(bool, a->page_count);
    for (uint32_t slot = 0; slot < a->plan->slot_count; slot++)
        for (uint32_t i = 0;
             ebb_slot_uses_frames(&a->slots[slot]) && i < ebb_planned_slot(a, slot)->extent_count;
             i++) {
            ebb_page_range range = ebb_arena_pages_under(a, &extents_of(a, slot)[i]);
            memset(&stays[range.first], true, range.end - range.first);
        }
    for (uint32_t page = 0; page < a->page_count; page++)
        stays[page] |= a->frames[page] == EBB_NONE;
    for (uint32_t first = 0, end; first < a->page_count; first = end + 1) {
        for (end = first; end < a->page_count && !stays[end]; end++) {
            ebb_pager_free_frame(a->pager, a->frames[end]);
            a->frames[end] = EBB_NONE;
        }
        unmap_plain(a, (ebb_page_range){first, end});
    }
    ebb_pager_pack(a->pager);
    for (uint32_t page = 0; page < a->page_count; page++)
        if (!stays[page])
            assign_frames(a, (ebb_page_range){page, page + 1});
    free(stays);
    a->unsorted = false;
}

void ebb_arena_release_window(ebb_arena *a, uint32_t slot) {
    ebb_backend *backend = a->pager->backend;
    ebb_pages window = window_of(a, slot);
    if (a->slots[slot].adopted || backend->remaps)
        backend->unmap(backend, window.first, window.count);
    if (a->slots[slot].adopted) {
        ebb_backend_free_slow(backend, window.first, window.first + window.count);
        set_window_slot(a, slot, EBB_NONE);
        ebb_free_ranges_add(&a->heap->gaps, a->slots[slot].offset_bytes, held_bytes(a, slot));
        reset_slot(a, slot);
    }
}

void ebb_arena_drop(ebb_arena *a, uint32_t slot) {
    ebb_arena_release_window(a, slot);
    a->slots[slot].residency = EBB_DROPPED;
}

bool ebb_arena_start(ebb_arena *a, uint32_t slot, ebb_direction direction) {
    ebb_slot *s = &a->slots[slot];
    if (s->residency != (direction == EBB_OUT ? EBB_RESIDENT : EBB_SWAPPED))
        return true;
    if (ebb_pager_is_io_pinned(a->pager, ebb_arena_pages(a, slot)))
        return false;
    if (direction == EBB_IN && !ebb_arena_is_ready(a, slot) && !ebb_arena_map_slot(a, slot))
        return false;
    ebb_page_range range = ebb_arena_filled_pages(a, slot);
    s->copy = a->pager->backend->start(
        a->pager->backend, direction, (ebb_pages){range.first, range.end - range.first, s->frames});
    if (s->copy)
        s->residency = direction == EBB_OUT ? EBB_SWAPPING_OUT : EBB_SWAPPING_IN;
    return s->copy;
}

bool ebb_arena_await(ebb_arena *a, uint32_t slot) {
    ebb_slot *s = &a->slots[slot];
    if (!s->copy)
        return true;
    bool copied = a->pager->backend->await(a->pager->backend, s->copy);
    s->copy = NULL;
    s->residency = (s->residency == EBB_SWAPPING_OUT) == copied ? EBB_SWAPPED : EBB_RESIDENT;
    a->pager->stats->swapped_bytes += copied ? s->size_bytes : 0;
    return copied;
}

bool ebb_arena_overlap(const ebb_arena *a, uint32_t slot, uint32_t other) {
    for (uint32_t i = 0; i < ebb_planned_slot(a, slot)->extent_count; i++)
        for (uint32_t k = 0; k < ebb_planned_slot(a, other)->extent_count; k++) {
            const ebb_extent *x = &extents_of(a, slot)[i], *y = &extents_of(a, other)[k];
            if (x->offset_bytes < y->offset_bytes + y->size_bytes &&
                y->offset_bytes < x->offset_bytes + x->size_bytes)
                return true;
        }
    return false;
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
                             remove_frame(a, window ? page_under_window(a, slot, page - range.first)
                                                    : page - first_page(a)));
    }
    ebb_pager_use(a->pager, range);
    set_window_slot(a, slot, EBB_NONE);
    return ebb_heap_add(a->heap,
                        (ebb_heap_block){s->offset_bytes, filled_bytes(a, slot), s->size_bytes,
                                         s->alloc_order, s->ordinal, 0, s->no_swap, s->thread});
}

ebb_heap_block *ebb_arena_move_out(ebb_arena *a, uint32_t slot) {
    ebb_slot *s = &a->slots[slot];
    ebb_arena_await(a, slot);
    if (ebb_arena_window_is_busy(a, slot))
        return NULL;
    ebb_page_range filled = ebb_arena_filled_pages(a, slot);
    for (uint32_t i = 0; s->residency == EBB_RESIDENT && i < filled.end - filled.first; i++) {
        uint32_t page = page_under_window(a, slot, i);
        unmap_plain(a, (ebb_page_range){page, page + 1});
    }
    ebb_heap_block *block = move_to_heap(a, slot);
    ebb_pager_put_unused_first(a->pager);
    ebb_map_take(&a->slot_by_offset, s->offset_bytes);
    a->generation++;
    bool lent = !s->adopted, pinned = s->pinned, late_free = s->late_free;
    if (s->adopted)
        reset_slot(a, slot);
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
    set_window_slot(a, slot, slot);
    a->slots[slot].window_lent = false;
    return true;
}

static void leave_busy_windows_mapped(ebb_arena *a, ebb_residency residency) {
    ebb_backend *backend = a->pager->backend;
    for (uint32_t slot = 0; backend->is_busy && slot < a->plan->slot_count; slot++) {
        if (a->slots[slot].residency != residency || !a->slots[slot].mapped_in)
            continue;
        for (uint32_t i = 0; i < ebb_planned_slot(a, slot)->window_pages; i++) {
            uint32_t page = window_of(a, slot).first + i, under = page_under_window(a, slot, i);
            if (a->frames[under] == a->slots[slot].frames[i] && backend->is_busy(backend, page))
                ebb_pager_attach(a->pager, page, remove_frame(a, under));
        }
    }
}

/* A busy frame must not be reused yet, so the pager gets it as the frame of an unused page. */
static void leave_busy_frames_mapped(ebb_arena *a) {
    ebb_backend *backend = a->pager->backend;
    for (uint32_t page = 0; backend->is_busy && page < a->page_count; page++)
        if (a->mapped[page] && a->frames[page] != EBB_NONE &&
            backend->is_busy(backend, first_page(a) + page))
            ebb_pager_attach(a->pager, first_page(a) + page, remove_frame(a, page));
    leave_busy_windows_mapped(a, EBB_SLOT_EMPTY);
    leave_busy_windows_mapped(a, EBB_DROPPED); /* last, since a rebuild would wait for the frame */
}

static bool belongs_to_pager(const ebb_arena *a, uint32_t page) {
    return a->pager->pages.at[page].frame != EBB_UNMAPPED;
}

void ebb_arena_close(ebb_arena *a) {
    ebb_free_ranges_add(&a->heap->gaps, a->offset_bytes, region_bytes(a));
    for (uint32_t slot = 0; slot < a->plan->slot_count; slot++)
        ebb_arena_await(a, slot);
    for (uint32_t slot = 0; slot < a->plan->slot_count; slot++)
        if (a->slots[slot].residency != EBB_SLOT_EMPTY)
            move_to_heap(a, slot);
    for (ebb_pair at = {a->offset_bytes, 0};
         ebb_tree_ceiling(&a->heap->by_offset, at, &at) && ebb_arena_has_reserved(a, at.first);
         at = (ebb_pair){at.first + 1, 0})
        ebb_free_ranges_take_at(&a->heap->gaps, at.first, a->heap->blocks.at[at.second].held_bytes);
    ebb_page_range region = ebb_pager_range(a->pager, a->offset_bytes, region_bytes(a));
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
            ebb_pager_free_frame(a->pager, remove_frame(a, page));
    ebb_pager_put_unused_first(a->pager);
    ebb_map_free(&a->slot_by_offset);
    ebb_map_free(&a->slot_by_heap_offset);
}
