#include "lib/runtime/idle_frames.h"

/* Each call scans the plan, so it frees at least this fraction of the pool. */
enum { POOL_PER_BATCH = 64 };

typedef struct {
    ebb_arena *arena;
    bool *idle; /* by page of the arena */
    size_t count, wanted;
} idle_pages;

/* Takes the pages under a slot's first bytes off the list, while more than `least` remain. */
static void keep(idle_pages *c, uint32_t slot, uint64_t size_bytes, size_t least) {
    const ebb_plan_slot *planned = ebb_planned_slot(c->arena, slot);
    for (uint32_t i = 0; i < planned->extent_count; i++) {
        ebb_extent extent = ebb_compiled_extents(c->arena->plan)[planned->first_extent + i];
        extent.size_bytes = EBB_MIN(extent.size_bytes, size_bytes);
        ebb_page_range range = ebb_arena_pages_under(c->arena, &extent);
        for (uint32_t page = range.first; page < range.end && c->count > least; page++) {
            c->count -= c->idle[page];
            c->idle[page] = false;
        }
    }
}

static void keep_occupied(idle_pages *c) {
    const ebb_arena *a = c->arena;
    for (uint32_t index = 0; index < a->plan->slot_count; index++) {
        const ebb_slot *slot = &a->slots[index];
        bool holds_bytes = ebb_slot_uses_frames(slot);
        if (index == a->slot_being_mapped ||
            (slot->frames && (holds_bytes || ebb_arena_window_is_busy(a, index))))
            keep(c, index, UINT64_MAX, 0);
        else if (holds_bytes)
            keep(c, index, slot->size_bytes, 0);
    }
}

static bool takes_frames(const ebb_plan_instr *instr) {
    return instr->slot != EBB_NONE &&
           (instr->kind == EBB_INSTR_ALLOC || instr->kind == EBB_INSTR_IN_START ||
            instr->kind == EBB_INSTR_OUTPUT);
}

static void keep_those_needed_soonest(idle_pages *c, const ebb_executor *e) {
    size_t count = c->arena->plan->instr_count, first = (size_t)(e->next - e->instrs);
    for (size_t i = 0; i < count && c->count > c->wanted; i++) {
        const ebb_plan_instr *instr = &e->instrs[(first + i) % count];
        if (takes_frames(instr))
            keep(c, instr->slot, UINT64_MAX, c->wanted);
    }
}

void ebb_give_up_idle_frames(ebb_executor *e, size_t wanted) {
    ebb_arena *a = &e->arena;
    idle_pages c = {a, EBB_NEW(bool, a->page_count),
                    .wanted = EBB_MAX(wanted, a->pager->frame_limit / POOL_PER_BATCH)};
    for (uint32_t page = 0; page < a->page_count; page++)
        c.count += c.idle[page] = a->frames[page] != EBB_NONE && !ebb_arena_page_is_busy(a, page);
    keep_occupied(&c);
    keep_those_needed_soonest(&c, e);
    for (uint32_t first = 0, end; c.count && first < a->page_count; first = end + 1) {
        for (end = first; end < a->page_count && c.idle[end];)
            end++;
        ebb_arena_give_up_frames(a, (ebb_page_range){first, end});
    }
    free(c.idle);
}
