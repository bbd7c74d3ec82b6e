#include "lib/runtime/frame_order.h"

#include "lib/runtime/slot_copies.h"

#include <string.h>

/* In one step, a gap costs about as much as sorting this much of the arena. */
enum { BYTES_PER_GAP = 128 << 10 };

static size_t count_gaps(const ebb_arena *a) {
    size_t gaps = 0;
    for (uint32_t page = 1; page < a->page_count; page++)
        gaps += a->frames[page] != EBB_NONE && a->frames[page - 1] != EBB_NONE &&
                a->frames[page] != a->frames[page - 1] + 1;
    return gaps;
}

void ebb_frame_order_note_step(ebb_arena *a, bool is_first) {
    ebb_frame_order *order = &a->order;
    size_t gaps = a->flexible ? count_gaps(a) : 0;
    order->added_gaps += gaps - EBB_MIN(gaps, order->sorted_gaps);
    order->sort_is_due = is_first || order->added_gaps * BYTES_PER_GAP > a->plan->arena_bytes;
}

typedef EBB_VEC(uint32_t) slot_list;

/* Returns those that have left. A copy out that the plan began only ends sooner. */
static slot_list swap_windows_out(ebb_arena *a) {
    slot_list away = {0};
    for (uint32_t index = 0; index < a->plan->slot_count; index++) {
        const ebb_slot *slot = &a->slots[index];
        ebb_arena_await(a, index);
        if (slot->frames && slot->residency == EBB_RESIDENT && !slot->no_swap && !slot->pinned &&
            !slot->late_free && ebb_arena_start(a, index, EBB_OUT))
            EBB_PUSH(away, index);
    }
    EBB_EACH (index, away)
        ebb_arena_await(a, *index);
    return away;
}

/* One that stays out is fetched when it is used, like any block that is needed early. */
static void swap_windows_in(ebb_arena *a, const slot_list *away) {
    EBB_EACH (index, *away)
        ebb_arena_start(a, *index, EBB_IN);
    EBB_EACH (index, *away)
        ebb_arena_await(a, *index);
}

/* A new array: whether each page holds part of a block. */
static bool *find_occupied(const ebb_arena *a) {
    bool *occupied = EBB_NEW(bool, a->page_count);
    for (uint32_t slot = 0; slot < a->plan->slot_count; slot++) {
        const ebb_plan_slot *planned = ebb_planned_slot(a, slot);
        const ebb_extent *extents = &ebb_compiled_extents(a->plan)[planned->first_extent];
        for (uint32_t i = 0; ebb_slot_uses_frames(&a->slots[slot]) && i < planned->extent_count;
             i++) {
            ebb_page_range range = ebb_arena_pages_under(a, &extents[i]);
            memset(&occupied[range.first], true, range.end - range.first);
        }
    }
    return occupied;
}

void ebb_arena_sort_frames(ebb_arena *a) {
    ebb_pager *p = a->pager;
    slot_list away = a->flexible ? swap_windows_out(a) : (slot_list){0};
    bool *stays = find_occupied(a);
    for (uint32_t page = 0; !a->flexible && page < a->page_count; page++)
        stays[page] |= a->frames[page] == EBB_NONE;
    for (uint32_t first = 0, end; first < a->page_count; first = end + 1) {
        for (end = first; end < a->page_count && !stays[end];)
            end++;
        ebb_arena_give_up_frames(a, (ebb_page_range){first, end});
    }
    ebb_pager_pack(p);
    for (uint32_t page = 0; page < a->page_count && p->free_frames.count; page++)
        if (!stays[page])
            ebb_pager_alloc_frames(p, 1, &a->frames[page], false);
    memcpy(a->homes, a->frames, a->page_count * sizeof *a->homes);
    swap_windows_in(a, &away);
    a->order = (ebb_frame_order){.sorted_gaps = count_gaps(a)};
    free(stays);
    free(away.at);
}
