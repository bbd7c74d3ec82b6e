#include "lib/runtime/io_pins.h"

#include "lib/recorder/recorder.h"

/* The worker whose plan has a window at the page, or NULL. */
static ebb_worker *window_owner(const ebb_runtime *r, uint32_t page) {
    if (r->pager.pages.at[page].slot == EBB_NONE)
        return NULL;
    EBB_EACH (w, r->workers)
        if ((*w)->on_plan &&
            ebb_arena_contains(&(*w)->executor.arena, (uint64_t)page << r->pager.page_shift))
            return *w;
    return NULL;
}

void ebb_io_pins_await_copies(ebb_runtime *r, ebb_page_range range) {
    if (ebb_pager_is_copying(&r->pager, range))
        ebb_pager_finish_copies(&r->pager);
    for (uint32_t page = range.first; page < range.end; page++) {
        ebb_worker *w = window_owner(r, page);
        if (w && !ebb_arena_await(&w->executor.arena, r->pager.pages.at[page].slot))
            ebb_worker_detach(r, w, "a swap failed");
    }
}

void ebb_io_pins_begin(ebb_runtime *r, ebb_page_range range, bool to_call) {
    ebb_io_pins_await_copies(r, range);
    ebb_pager_io_pin(&r->pager, range, to_call);
}

/* I/O pins may take half of the pool, or all that a plan leaves beside its arena. */
static bool exceeds_pin_limit(const ebb_runtime *r, ebb_page_range range) {
    const ebb_pager *p = &r->pager;
    uint64_t reserved = p->frame_limit / 2, pinned = p->io_pinned_frames;
    if (r->plan && !r->threaded)
        reserved = EBB_MIN(reserved, r->plan->arena_bytes >> p->page_shift);
    for (uint32_t page = range.first; page < range.end; page++)
        pinned += !p->pages.at[page].io_pins;
    return pinned + reserved > p->frame_limit;
}

static bool evict_unpinned(ebb_pager *p, ebb_page_range range) {
    uint32_t slow_before = p->slow_count;
    int64_t began_ns = ebb_now_ns();
    for (uint32_t first = range.first, end; first < range.end; first = end + 1) {
        for (end = first; end < range.end && !p->pages.at[end].io_pins;)
            end++;
        ebb_pager_evict(p, (ebb_page_range){first, end});
    }
    if (p->slow_count > slow_before)
        ebb_record_paging(began_ns);
    return p->slow_count > slow_before;
}

/* An attached plan has room for whatever is resident. Before it is attached, a block that it swaps
 * must not be pinned in frames that it will need. */
bool ebb_io_pins_place(ebb_runtime *r, uint64_t offset_bytes, ebb_page_range range) {
    const ebb_heap_block *block = ebb_heap_find(&r->heap, offset_bytes);
    if (!block || ebb_runtime_is_on_plan(r))
        return false;
    ebb_page_range own = ebb_pager_known_range(&r->pager, block->offset_bytes, block->held_bytes);
    range.end = EBB_MIN(range.end, own.end);
    if (exceeds_pin_limit(r, range) || ebb_heap_expects_swap(&r->heap, block->size_bytes))
        return evict_unpinned(&r->pager, range);
    ebb_pager_fetch(&r->pager, range, false);
    return false;
}

static bool is_slow(const ebb_runtime *r, uint32_t page) {
    return r->pager.pages.at[page].frame == EBB_SLOW;
}

bool ebb_io_pins_make_resident(ebb_runtime *r, ebb_page_range range) {
    for (uint32_t page = range.first; page < range.end; page++) {
        ebb_worker *w = window_owner(r, page);
        if (w && ebb_executor_is_swapped(&w->executor, r->pager.pages.at[page].slot))
            ebb_worker_detach(r, w, "a swapped-out block was pinned for a device");
    }
    bool resident = true;
    r->pager.epoch++;
    for (uint32_t first = range.first, end; first < range.end; first = end + 1) {
        for (end = first; end < range.end && is_slow(r, end);)
            end++;
        ebb_page_range run = {first, end};
        if (!ebb_pager_fetch_io_pinned(&r->pager, run, false)) {
            ebb_runtime_detach(r,
                               "memory that was pinned for a device did not fit beside the plan");
            ebb_pager_fetch_io_pinned(&r->pager, run, true);
        }
        resident &= ebb_pager_pin(&r->pager, run);
    }
    return resident;
}

void ebb_io_pins_begin_until_freed(ebb_runtime *r, uint64_t offset_bytes) {
    ebb_extent block = ebb_runtime_find_block(r, offset_bytes).extent;
    if (!block.size_bytes || ebb_map_get(&r->pinned_until_freed, block.offset_bytes) != EBB_NONE)
        return;
    ebb_page_range range = ebb_pager_range(&r->pager, block.offset_bytes, block.size_bytes);
    ebb_io_pins_begin(r, range, false);
    ebb_map_put(&r->pinned_until_freed, block.offset_bytes, range.end);
}

bool ebb_io_pins_hold_frames(const ebb_runtime *r, const ebb_heap_block *block) {
    ebb_page_range range = ebb_pager_known_range(&r->pager, block->offset_bytes, block->size_bytes);
    for (uint32_t page = range.first; page < range.end; page++)
        if (r->pager.pages.at[page].io_pins > r->pager.pages.at[page].calls && !is_slow(r, page))
            return true;
    return false;
}
