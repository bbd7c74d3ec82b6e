#include "lib/runtime/slot_copies.h"

#include <string.h>

typedef struct ebb_slot_copy {
    ebb_copy *handle;
    ebb_direction direction;
    size_t slot_count;
    uint32_t numbers[]; /* the slots, and then the frames of their pages */
} slot_copy;

static void end_copy(ebb_arena *a, slot_copy *c, bool copied) {
    for (size_t i = 0; i < c->slot_count; i++) {
        ebb_slot *s = &a->slots[c->numbers[i]];
        s->copy = NULL;
        s->residency = (c->direction == EBB_OUT) == copied ? EBB_SWAPPED : EBB_RESIDENT;
        a->pager->stats->swapped_bytes += copied ? s->size_bytes : 0;
    }
    free(c);
}

/* The slot's new residency keeps its frames from being taken as idle while the next gets its. */
static bool add_slot(ebb_arena *a, slot_copy *c, uint32_t slot) {
    if (ebb_pager_is_io_pinned(a->pager, ebb_arena_pages(a, slot)) ||
        (c->direction == EBB_IN && !ebb_arena_is_ready(a, slot) && !ebb_arena_map_slot(a, slot)))
        return false;
    a->slots[slot].copy = c;
    a->slots[slot].residency = c->direction == EBB_OUT ? EBB_SWAPPING_OUT : EBB_SWAPPING_IN;
    c->numbers[c->slot_count++] = slot;
    return true;
}

bool ebb_arena_start_together(ebb_arena *a, const uint32_t *slots, size_t count,
                              ebb_direction direction) {
    uint32_t first = ebb_arena_filled_pages(a, slots[0]).first;
    uint32_t page_count = ebb_arena_filled_pages(a, slots[count - 1]).end - first;
    slot_copy *c = ebb_calloc(1, sizeof *c + (count + page_count) * sizeof *c->numbers);
    uint32_t *frames = c->numbers + count;
    c->direction = direction;
    if (direction == EBB_IN && count > 1) /* in fewer calls than each would take */
        ebb_arena_unmap_under(a, slots, count);
    for (size_t i = 0; i < count && add_slot(a, c, slots[i]); i++) {
        ebb_page_range range = ebb_arena_filled_pages(a, slots[i]);
        memcpy(frames + (range.first - first), a->slots[slots[i]].frames,
               (range.end - range.first) * sizeof *frames);
    }
    ebb_backend *backend = a->pager->backend;
    if (c->slot_count == count)
        c->handle = backend->start(backend, direction, (ebb_pages){first, page_count, frames});
    if (c->handle)
        return true;
    end_copy(a, c, false);
    return false;
}

bool ebb_arena_start(ebb_arena *a, uint32_t slot, ebb_direction direction) {
    return !ebb_slot_is_ready_to_copy(&a->slots[slot], direction) ||
           ebb_arena_start_together(a, &slot, 1, direction);
}

bool ebb_arena_await(ebb_arena *a, uint32_t slot) {
    slot_copy *c = a->slots[slot].copy;
    if (!c)
        return true;
    bool copied = a->pager->backend->await(a->pager->backend, c->handle);
    end_copy(a, c, copied);
    return copied;
}
