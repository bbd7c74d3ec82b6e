#include "lib/runtime/heap_slots.h"

void ebb_heap_slot_unbind(ebb_arena *a, uint32_t slot) {
    if (a->slots[slot].in_heap)
        ebb_map_take(&a->slot_by_heap_offset, a->slots[slot].heap_offset_bytes);
    a->slots[slot].in_heap = false;
}

void ebb_heap_slot_bind(ebb_arena *a, uint32_t slot, const ebb_heap_block *block) {
    if (a->slots[slot].residency != EBB_SLOT_EMPTY)
        return;
    ebb_heap_slot_unbind(a, slot);
    a->slots[slot].in_heap = true;
    a->slots[slot].heap_offset_bytes = block->offset_bytes;
    ebb_map_put(&a->slot_by_heap_offset, block->offset_bytes, slot);
}

void ebb_heap_slot_bind_later(ebb_arena *a, uint32_t slot, const ebb_heap_block *block) {
    a->slots[slot].binds_later = true;
    a->slots[slot].heap_offset_bytes = block->offset_bytes;
    a->slots[slot].alloc_order = block->alloc_order;
}

void ebb_heap_slots_bind_waiting(ebb_arena *a) {
    for (uint32_t index = 0; index < a->plan->slot_count; index++) {
        ebb_slot *slot = &a->slots[index];
        const ebb_heap_block *block = slot->binds_later ? ebb_heap_slot_block(a, index) : NULL;
        slot->binds_later = false;
        if (block && block->alloc_order == slot->alloc_order)
            ebb_heap_slot_bind(a, index, block);
    }
}

uint32_t ebb_slot_holding(const ebb_arena *a, uint64_t offset_bytes) {
    uint64_t number = offset_bytes >> a->pager->page_shift;
    if (number >= a->pager->pages.count)
        return EBB_NONE;
    const ebb_page *page = &a->pager->pages.at[number];
    if (page->slot != EBB_NONE)
        return page->slot;
    if (!page->users)
        return ebb_map_get(&a->slot_by_offset, offset_bytes);
    uint32_t slot = ebb_map_get(&a->slot_by_heap_offset, offset_bytes);
    const ebb_heap_block *block = slot == EBB_NONE ? ebb_heap_find(a->heap, offset_bytes) : NULL;
    return block ? ebb_map_get(&a->slot_by_heap_offset, block->offset_bytes) : slot;
}

/* The pages that lie wholly within the slot's block. */
static ebb_page_range own_pages(const ebb_arena *a, uint32_t slot) {
    const ebb_heap_block *block = ebb_heap_slot_block(a, slot);
    uint32_t first = (uint32_t)ebb_divide_up(block->offset_bytes, a->plan->page_bytes);
    uint32_t end = (uint32_t)((block->offset_bytes + block->held_bytes) / a->plan->page_bytes);
    return (ebb_page_range){first, EBB_MAX(first, end)};
}

static uint64_t resident_bytes(const ebb_pager *p, ebb_page_range range) {
    uint64_t count = 0;
    for (uint32_t page = range.first; page < range.end; page++)
        count += p->pages.at[page].frame < EBB_SLOW;
    return count << p->page_shift;
}

static void start_out(ebb_pager *p, ebb_page_range range) {
    ebb_victims victims = {0};
    if (ebb_pager_is_copying(p, range))
        return;
    for (uint32_t page = range.first; page < range.end; page++)
        if (p->pages.at[page].frame < EBB_SLOW)
            ebb_pager_offer(p, &victims, page);
    ebb_pager_start_out(p, &victims, 0);
}

/* Where copies cannot be started ahead, the op that uses the block fetches it. */
uint64_t ebb_heap_slot_swap(ebb_arena *a, const ebb_plan_instr *instr) {
    ebb_pager *p = a->pager;
    ebb_page_range range = own_pages(a, instr->slot);
    uint64_t bytes = instr->kind == EBB_INSTR_OUT_START ? resident_bytes(p, range) : 0;
    if (instr->kind == EBB_INSTR_OUT_WAIT)
        ebb_pager_evict(p, range);
    else if (p->backend->remaps && instr->kind == EBB_INSTR_OUT_START)
        start_out(p, range);
    else if (p->backend->remaps && instr->kind == EBB_INSTR_IN_START)
        ebb_pager_start_in(p, range, 0);
    return bytes;
}

bool ebb_heap_slot_can_drop(const ebb_arena *a, uint32_t slot) {
    const ebb_heap_block *block = ebb_heap_slot_block(a, slot);
    ebb_page_range range = own_pages(a, slot);
    return (block->offset_bytes | block->held_bytes) % a->plan->page_bytes == 0 &&
           !block->no_swap && !ebb_pager_is_io_pinned(a->pager, range) &&
           !ebb_backend_is_busy(a->pager->backend, range.first, range.end - range.first);
}

void ebb_heap_slot_drop(ebb_arena *a, uint32_t slot) {
    ebb_pager_unmap(a->pager, own_pages(a, slot));
}

void ebb_heap_slot_return(ebb_arena *a, const ebb_live_in_block *live_in) {
    ebb_heap_block *block = ebb_heap_slot_block(a, live_in->slot);
    uint64_t offset_bytes = block->offset_bytes;
    if (!ebb_pager_is_io_pinned(a->pager, own_pages(a, live_in->slot)) &&
        ebb_arena_adopt(a, live_in, block))
        ebb_map_take(&a->slot_by_heap_offset, offset_bytes);
}
