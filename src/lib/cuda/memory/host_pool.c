#include "lib/cuda/memory/host_pool.h"

#include "base/numbers.h"

enum { FOOTPRINT_PER_START = 16 };

void ebb_tier_open(ebb_tier *t, CUcontext context, CUdevice device, uint64_t page_bytes,
                   CUstream stream) {
    *t = (ebb_tier){.page_bytes = page_bytes};
    ebb_pinning_open(&t->pinning, context, device, page_bytes, stream);
    t->mappable = t->pinning.mappable;
}

void ebb_tier_close(ebb_tier *t) {
    ebb_pinning_close(&t->pinning, &t->pages);
    free(t->pages.at);
    *t = (ebb_tier){0};
}

/* As the planner counts them: from the start of a copy out to the end of the op that needs the
 * block back. The first of two steps finds the blocks that are away as a step begins. */
static size_t most_pages_held(const ebb_script *part) {
    const ebb_script_slot *slots = ebb_script_slots(part);
    bool *away = EBB_NEW(bool, part->slot_count);
    size_t held = 0, returned = 0, most = 0;
    for (uint64_t i = 0; i < 2 * (uint64_t)part->cue_count; i++) {
        const ebb_cue *cue = &ebb_script_cues(part)[i % part->cue_count];
        if (cue->kind == EBB_CUE_OUT_START && !away[cue->slot]) {
            away[cue->slot] = true;
            held += slots[cue->slot].window_pages;
        } else if (cue->kind == EBB_CUE_IN_WAIT && away[cue->slot]) {
            away[cue->slot] = false;
            returned += slots[cue->slot].window_pages;
        } else if (cue->kind == EBB_CUE_OP_END) {
            most = EBB_MAX(most, held);
            held -= returned;
            returned = 0;
        }
    }
    free(away);
    return most;
}

/* Workers follow their parts side by side, and a whole program one part at a time. */
void ebb_tier_expect(ebb_tier *t, const ebb_script *script, uint64_t held_bytes) {
    size_t count = 0;
    EBB_EACH_PART (part, script) {
        size_t held = most_pages_held(part);
        count = part->workers ? count + part->workers * held : EBB_MAX(count, held);
    }
    t->expected_count = count;
    t->starting_bytes = script ? script->footprint_bytes / FOOTPRINT_PER_START : 0;
    ebb_tier_note_held(t, held_bytes);
}

void ebb_tier_note_held(ebb_tier *t, uint64_t held_bytes) {
    if (!t->expected_count || held_bytes < t->starting_bytes)
        return;
    ebb_pinning_make_ahead(&t->pinning, t->expected_count);
    t->expected_count = 0;
}

/* The first page of the lowest vacant run that is long enough; failing that, the lowest vacant. */
static size_t find_run(const ebb_tier *t, uint32_t count) {
    for (size_t page = t->lowest_vacant, length = 0; page < t->pages.count; page++) {
        length = t->pages.at[page].taken ? 0 : t->pages.at[page].begins ? 1 : length + 1;
        if (length == count)
            return page + 1 - count;
    }
    return t->lowest_vacant;
}

bool ebb_tier_take(ebb_tier *t, uint32_t count, uint32_t *pages) {
    if (!ebb_pinning_collect(&t->pinning, &t->pages, t->taken_count + count))
        return false;
    for (size_t page = find_run(t, count), i = 0; i < count; page++)
        if (!t->pages.at[page].taken) {
            t->pages.at[page].taken = true;
            pages[i++] = (uint32_t)page;
        }
    while (t->lowest_vacant < t->pages.count && t->pages.at[t->lowest_vacant].taken)
        t->lowest_vacant++;
    t->taken_count += count;
    return true;
}

void ebb_tier_give(ebb_tier *t, uint32_t page) {
    t->pages.at[page].taken = false;
    t->taken_count--;
    t->lowest_vacant = EBB_MIN(t->lowest_vacant, page);
}

bool ebb_tier_copy(const ebb_tier *t, ebb_way way, CUdeviceptr address, uint32_t count,
                   const uint32_t *pages, CUstream stream) {
    for (uint32_t first = 0, end; first < count; first = end) {
        for (end = first + 1;
             end < count && pages[end] == pages[end - 1] + 1 && !t->pages.at[pages[end]].begins;)
            end++;
        CUdeviceptr fast = address + first * t->page_bytes,
                    slow = t->pages.at[pages[first]].address;
        if (!EBB_CU(cuMemcpyAsync, way == EBB_OUT ? slow : fast, way == EBB_OUT ? fast : slow,
                    (end - first) * t->page_bytes, stream))
            return false;
    }
    return true;
}
