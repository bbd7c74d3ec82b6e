#include "lib/cuda/backend/busy_pages.h"

#include "lib/cuda/backend/block_uses.h"
#include "lib/cuda/device/block_lookup.h"
#include "lib/cuda/streams/host_wait.h"

bool ebb_busy_pages_can_reuse(ebb_gpu *g, uint32_t page, const ebb_stream_state *stream) {
    return ebb_sync_can_order_after(&g->sync, stream, ebb_page_uses_of_memory(&g->pending, page));
}

static ebb_stream_state *last_user(const ebb_gpu *g, const ebb_gpu_block *block) {
    return ebb_sync_stream_at(&g->sync,
                              block && block->used_at ? block->used_on : g->sync.tracker.busiest);
}

/* All streams share the copy streams, so those may gain no host dependency that the busiest stream
 * lacks. */
bool ebb_busy_pages_can_copy(ebb_gpu *g, ebb_direction direction, ebb_pages pages,
                             const ebb_stream_state **waiter) {
    ebb_stream_tracker *tracker = &g->sync.tracker;
    const ebb_stream_state *busiest = *waiter = ebb_sync_stream_at(&g->sync, tracker->busiest);
    if (!tracker->has_pending_deps || (tracker->program_streams == 1 && busiest->work_count))
        return true;
    const ebb_gpu_block *block = ebb_gpu_find(g, ebb_vmm_address(&g->vmm, pages.first));
    const ebb_stream_state *user = last_user(g, block);
    ebb_use_times own =
        block && direction == EBB_OUT ? ebb_block_uses(g, block) : (ebb_use_times){0};
    ebb_use_times copy_streams = {{{EBB_COPY_STREAM_BITS, tracker->clock}}};
    /* If the block's stream lacks those dependencies, the copy may have none at all. */
    if (!ebb_tracker_has_deps(tracker, user, &busiest->deps))
        *waiter = NULL;
    bool allowed = ebb_sync_can_order_after(&g->sync, *waiter, &own) &&
                   ebb_sync_can_order_after(&g->sync, *waiter, &copy_streams);
    for (uint32_t i = 0; allowed && i < pages.count; i++)
        allowed = ebb_busy_pages_can_reuse(g, pages.first + i, *waiter);
    return allowed;
}

static void refresh(ebb_gpu *g) {
    bool drained = ebb_sync_try_drain(&g->sync);
    g->pending.refreshed_at = g->sync.tracker.clock;
    if (drained) /* the flags are not read until the next refresh
                  */
        return;
    EBB_EACH (page, g->pending.pages)
        page->has_blocked_block = false;
    EBB_EACH (block, g->blocks) {
        ebb_use_times uses = block->size_bytes && !block->dropped
                                 ? ebb_block_uses_while_live(g, block)
                                 : (ebb_use_times){0};
        if (!block->from_runtime || !ebb_sync_is_blocked(&g->sync, &uses))
            continue;
        for (ebb_page_range range = ebb_block_pages(g, block); range.first < range.end;
             range.first++)
            ebb_page_uses_at(&g->pending, range.first)->has_blocked_block = true;
    }
}

static bool is_busy(ebb_gpu *g, uint32_t number, bool aliases) {
    const ebb_page_uses *page = ebb_page_uses_at(&g->pending, number);
    return g->sync.tracker.has_pending_deps && ebb_vmm_any_mapped(&g->vmm, number, 1) &&
           (page->has_blocked_block || ebb_sync_is_blocked(&g->sync, &page->uses) ||
            (aliases &&
             ebb_sync_is_blocked(&g->sync, ebb_page_uses_of_memory(&g->pending, number))));
}

bool ebb_busy_pages_contains(ebb_gpu *g, uint32_t page, bool aliases) {
    if (!g->sync.tracker.has_pending_deps || !ebb_vmm_any_mapped(&g->vmm, page, 1))
        return false;
    if (g->pending.refreshed_at != g->sync.tracker.clock)
        refresh(g);
    bool busy = is_busy(g, page, aliases);
    g->pending.found_busy |= busy;
    return busy;
}

void ebb_busy_pages_await_progress(ebb_gpu *g) {
    ebb_sync_await_progress(&g->sync);
    ebb_gpu_apply_deferred_calls(g);
    refresh(g);
}

void ebb_busy_pages_wait(ebb_gpu *g, uint32_t first, uint32_t count, bool aliases) {
    refresh(g);
    for (uint32_t page = first; page < first + count; page++)
        while (is_busy(g, page, aliases))
            ebb_busy_pages_await_progress(g);
}
