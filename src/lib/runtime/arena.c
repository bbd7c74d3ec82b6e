#include "lib/runtime/arena.h"

#include "lib/runtime/arena_internal.h"
#include "lib/runtime/home_frames.h"

void ebb_arena_init(ebb_arena *a, const ebb_compiled_plan *plan, ebb_pager *pager, ebb_heap *heap) {
    uint32_t page_count = (uint32_t)(plan->arena_bytes / plan->page_bytes);
    *a = (ebb_arena){plan,
                     pager,
                     heap,
                     .flexible = plan->flexible,
                     .generation = 1,
                     .page_count = page_count,
                     .frames = EBB_NEW(uint32_t, page_count),
                     .homes = EBB_NEW(uint32_t, page_count),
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
    free(a->homes);
    free(a->mapped);
    ebb_map_free(&a->slot_by_offset);
    ebb_map_free(&a->slot_by_heap_offset);
}

ebb_page_range ebb_arena_pages_under(const ebb_arena *a, const ebb_extent *extent) {
    uint64_t page_bytes = a->plan->page_bytes;
    return (ebb_page_range){
        (uint32_t)(extent->offset_bytes / page_bytes),
        (uint32_t)ebb_divide_up(extent->offset_bytes + extent->size_bytes, page_bytes)};
}

ebb_page_range ebb_arena_pages(const ebb_arena *a, uint32_t slot) {
    return ebb_pager_range(a->pager, a->slots[slot].offset_bytes, ebb_arena_held_bytes(a, slot));
}

ebb_page_range ebb_arena_filled_pages(const ebb_arena *a, uint32_t slot) {
    return ebb_pager_range(a->pager, a->slots[slot].offset_bytes, ebb_arena_filled_bytes(a, slot));
}

bool ebb_arena_has_reserved(const ebb_arena *a, uint64_t offset_bytes) {
    return offset_bytes - a->offset_bytes < ebb_arena_region_bytes(a);
}

bool ebb_arena_contains(const ebb_arena *a, uint64_t offset_bytes) {
    uint64_t page = offset_bytes >> a->pager->page_shift;
    uint32_t slot = page < a->pager->pages.count ? a->pager->pages.at[page].slot : EBB_NONE;
    return ebb_arena_has_reserved(a, offset_bytes) ||
           (slot < a->plan->slot_count && a->slots[slot].adopted &&
            offset_bytes - a->slots[slot].offset_bytes < ebb_arena_held_bytes(a, slot));
}

bool ebb_arena_open(ebb_arena *a) {
    if (!ebb_free_ranges_take_best_fit(&a->heap->gaps, ebb_arena_region_bytes(a),
                                       a->plan->page_bytes, &a->offset_bytes))
        return false;
    ebb_page_range region = ebb_pager_range(a->pager, a->offset_bytes, ebb_arena_region_bytes(a));
    if (ebb_backend_is_busy(a->pager->backend, region.first, region.end - region.first)) {
        ebb_free_ranges_add(&a->heap->gaps, a->offset_bytes, ebb_arena_region_bytes(a));
        return false;
    }
    ebb_pager_evict(a->pager, region);
    a->order = (ebb_frame_order){0};
    for (uint32_t page = 0; page < a->page_count; page++) {
        a->frames[page] = a->homes[page] = EBB_NONE;
        a->mapped[page] = false;
    }
    for (uint32_t slot = 0; slot < a->plan->slot_count; slot++) {
        ebb_arena_reset_slot(a, slot);
        if (ebb_planned_slot(a, slot)->window_pages && !ebb_planned_slot(a, slot)->persistent)
            ebb_arena_set_window_slot(a, slot, slot);
    }
    return true;
}

void ebb_arena_unmap_plain(ebb_arena *a, ebb_page_range range) {
    for (uint32_t first = range.first, end; first < range.end; first = end + 1) {
        for (end = first; end < range.end && a->mapped[end]; end++)
            a->mapped[end] = false;
        if (end == first)
            continue;
        a->pager->backend->unmap(a->pager->backend, ebb_arena_first_page(a) + first, end - first);
        a->generation++;
    }
}

void ebb_arena_unmap_under(ebb_arena *a, const uint32_t *slots, size_t count) {
    ebb_page_range run = {0, 0};
    for (const uint32_t *slot = slots; slot < slots + count; slot++)
        for (uint32_t i = 0; i < ebb_planned_slot(a, *slot)->extent_count; i++) {
            ebb_page_range range = ebb_arena_pages_under(a, &ebb_arena_extents_of(a, *slot)[i]);
            if (range.first != run.end) {
                ebb_arena_unmap_plain(a, run);
                run.first = range.first;
            }
            run.end = range.end;
        }
    ebb_arena_unmap_plain(a, run);
}

void ebb_arena_give_up_frames(ebb_arena *a, ebb_page_range range) {
    ebb_arena_unmap_plain(a, range);
    for (uint32_t page = range.end; page-- > range.first;)
        if (a->frames[page] != EBB_NONE) {
            ebb_pager_free_frame(a->pager, ebb_arena_remove_frame(a, page));
            a->generation++;
        }
}

bool ebb_arena_page_is_busy(const ebb_arena *a, uint32_t page) {
    return a->mapped[page] &&
           ebb_backend_is_busy(a->pager->backend, ebb_arena_first_page(a) + page, 1);
}

bool ebb_arena_window_is_busy(const ebb_arena *a, uint32_t slot) {
    if (!a->pager->backend->is_busy || !a->slots[slot].mapped_in)
        return false;
    ebb_pages window = ebb_arena_window_of(a, slot);
    return ebb_backend_is_busy(a->pager->backend, window.first, window.count);
}

static bool assign_frames(ebb_arena *a, ebb_page_range range) {
    if (a->flexible && a->pager->backend->remaps)
        ebb_take_back_frames(a, range);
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
        if (end > first && !backend->map(backend, (ebb_pages){ebb_arena_first_page(a) + first,
                                                              end - first, &a->frames[first]}))
            return false;
        for (uint32_t page = first; page < end; page++)
            a->mapped[page] = true;
    }
    return true;
}

static bool map_extents(ebb_arena *a, uint32_t slot) {
    const ebb_plan_slot *planned = ebb_planned_slot(a, slot);
    for (uint32_t i = 0; i < planned->extent_count; i++) {
        ebb_page_range range = ebb_arena_pages_under(a, &ebb_arena_extents_of(a, slot)[i]);
        if (!assign_frames(a, range) || (!planned->window_pages && !map_plain(a, range)))
            return false;
    }
    if (planned->window_pages && a->pager->backend->remaps)
        ebb_arena_unmap_under(a, &slot, 1);
    return true;
}

/* A swap remaps only the filled pages, so any others would keep frames that are reused. */
static ebb_pages pages_to_map(const ebb_arena *a, uint32_t slot) {
    ebb_pages window = ebb_arena_window_of(a, slot);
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
        uint32_t frame = a->frames[ebb_arena_page_under_window(a, slot, i)];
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

void ebb_arena_release_window(ebb_arena *a, uint32_t slot) {
    ebb_backend *backend = a->pager->backend;
    ebb_pages window = ebb_arena_window_of(a, slot);
    if (a->slots[slot].adopted || backend->remaps)
        backend->unmap(backend, window.first, window.count);
    if (a->slots[slot].adopted) {
        ebb_backend_free_slow(backend, window.first, window.first + window.count);
        ebb_arena_set_window_slot(a, slot, EBB_NONE);
        ebb_free_ranges_add(&a->heap->gaps, a->slots[slot].offset_bytes,
                            ebb_arena_held_bytes(a, slot));
        ebb_arena_reset_slot(a, slot);
    }
}

void ebb_arena_drop(ebb_arena *a, uint32_t slot) {
    ebb_arena_release_window(a, slot);
    a->slots[slot].residency = EBB_DROPPED;
}

bool ebb_arena_overlap(const ebb_arena *a, uint32_t slot, uint32_t other) {
    for (uint32_t i = 0; i < ebb_planned_slot(a, slot)->extent_count; i++)
        for (uint32_t k = 0; k < ebb_planned_slot(a, other)->extent_count; k++) {
            const ebb_extent *x = &ebb_arena_extents_of(a, slot)[i],
                             *y = &ebb_arena_extents_of(a, other)[k];
            if (x->offset_bytes < y->offset_bytes + y->size_bytes &&
                y->offset_bytes < x->offset_bytes + x->size_bytes)
                return true;
        }
    return false;
}
