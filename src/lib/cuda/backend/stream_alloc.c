/* The runtime knows nothing about streams. If it returns a block on a busy page, we release the
 * block, take the busy pages out of the heap temporarily, and ask again. */
#include "lib/cuda/backend/stream_alloc.h"

#include "lib/cuda/backend/backend.h"
#include "lib/cuda/backend/busy_pages.h"
#include "lib/cuda/backend/overlapped_moves.h"
#include "lib/cuda/streams/host_wait.h"

typedef EBB_VEC(ebb_extent) extents;

static void withhold_page(ebb_gpu *g, uint32_t page, extents *withheld) {
    ebb_free_ranges *free_ranges = &g->session.runtime.heap.gaps;
    uint64_t begin = page * g->vmm.page_bytes, end = begin + g->vmm.page_bytes;
    ebb_pair range;
    while (ebb_tree_floor(&free_ranges->by_offset, (ebb_pair){end - 1, UINT64_MAX}, &range) &&
           range.first + range.second > begin) {
        uint64_t from = EBB_MAX(range.first, begin), to = EBB_MIN(range.first + range.second, end);
        ebb_free_ranges_take_at(free_ranges, from, to - from);
        EBB_PUSH(*withheld, {from, to - from});
    }
}

/* Returns whether the block is usable. If it is not, it has been released. */
static bool accept_block(ebb_gpu *g, void *block, uint64_t size_bytes, uint32_t entry,
                         extents *withheld) {
    const ebb_stream_state *stream = entry == EBB_NONE ? NULL : ebb_sync_stream_at(&g->sync, entry);
    if (ebb_tracker_has_deps(&g->sync.tracker, stream, &g->sync.tracker.queued_deps))
        return true;
    ebb_page_range range =
        ebb_pager_range(&g->session.runtime.pager, (uintptr_t)block - g->vmm.base, size_bytes);
    while (range.first < range.end && ebb_busy_pages_can_reuse(g, range.first, stream))
        range.first++;
    if (range.first == range.end)
        return true;
    ebb_session_free(ebb_gpu_session(g), (uintptr_t)block);
    ebb_runtime_detach(&g->session.runtime, EBB_BUSY_PAGE_MISMATCH);
    withhold_page(g, range.first, withheld);
    while (++range.first < range.end)
        if (!ebb_busy_pages_can_reuse(g, range.first, stream))
            withhold_page(g, range.first, withheld);
    return false;
}

static void *try_alloc(ebb_gpu *g, ebb_gpu_op *op, uint64_t size_bytes, uint32_t stream) {
    extents withheld = {0};
    void *block;
    ebb_cuda_backend_unmap_deferred(g);
    EBB_EACH (page, g->deferred_unmaps)
        withhold_page(g, *page, &withheld);
    do
        block = ebb_session_alloc(ebb_gpu_session(g), &op->planned, size_bytes);
    while (block && !accept_block(g, block, size_bytes, stream, &withheld));
    EBB_EACH (extent, withheld)
        ebb_free_ranges_add(&g->session.runtime.heap.gaps, extent->offset_bytes,
                            extent->size_bytes);
    free(withheld.at);
    return block;
}

/* The block is fetched at its first use after frames have become free. */
static void *alloc_in_host_memory(ebb_gpu *g, ebb_gpu_op *op, uint64_t size_bytes,
                                  uint32_t stream) {
    ebb_runtime *runtime = &g->session.runtime;
    runtime->overflows = true;
    void *block = try_alloc(g, op, size_bytes, stream);
    runtime->overflows = false;
    ebb_overlapped_moves_settle(g); /* it may share an evicted page */
    return block;
}

/* If blocked work holds the frames that are needed, waiting for it could hang. Host memory serves
 * instead, unless a blocked copy may still read a host page that counts as free. */
uint64_t ebb_stream_alloc_avoiding_busy(ebb_gpu *g, ebb_gpu_op *op, uint64_t size_bytes,
                                        uint32_t stream) {
    for (;;) {
        g->pending.found_busy = false;
        void *block = try_alloc(g, op, size_bytes, stream);
        if (block || !g->pending.found_busy)
            return (uintptr_t)block;
        if (g->host_pool.mappable && !ebb_sync_has_blocked_copies(&g->sync))
            return (uintptr_t)alloc_in_host_memory(g, op, size_bytes, stream);
        ebb_busy_pages_await_progress(g);
    }
}
