#include "lib/cuda/backend/seen_pages.h"

#include "lib/cuda/backend/block_uses.h"
#include "lib/cuda/cupti/records.h"
#include "lib/cuda/device/block_lookup.h"
#include "lib/cuda/device/process.h"
#include "lib/cuda/streams/host_wait.h"

/* A plan's copies, replays and frees leave no times on the pages, so a drain must follow them. */
static bool has_drained_since_plan(ebb_gpu *g) {
    const ebb_runtime *runtime = &g->session.runtime;
    if (ebb_runtime_is_on_plan(runtime) || runtime->has_lineage)
        return false;
    if (g->paging.attaches != g->stats->attaches) {
        g->paging.attaches = g->stats->attaches;
        g->paging.off_plan_at = g->sync.tracker.clock;
    }
    return g->sync.drained_at >= g->paging.off_plan_at;
}

/* A launch that bypasses the interposer shows only in a recording, which then gives no plan that
 * evicts. */
bool ebb_gpu_sees_pages(ebb_gpu *g) {
    if (!g->paging.trusted)
        return false;
    return g->paging.overlaps && ebb_the_cuda.framework && has_drained_since_plan(g) &&
           !g->sync.tracker.has_pending_deps && !g->captures.count && !g->peers &&
           !ebb_cupti_has_seen_bypass();
}

/* Whether code other than the framework's may have its address. */
static bool is_exposed(const ebb_gpu_block *block) {
    return block->escaped_at || block->scanned || block->peer_accessed ||
           (block->kept && !block->workspace);
}

/* Any of the framework's own launches may use a workspace, or a block that may prove to be one. */
static bool is_seen(const ebb_gpu_block *block) {
    return block->timed && !block->kept && !is_exposed(block);
}

static uint64_t last_use(const ebb_gpu *g, const ebb_gpu_block *block) {
    ebb_use_times uses = ebb_block_uses(g, block);
    uint64_t at = 0;
    for (size_t i = 0; i < EBB_USE_GROUPS; i++)
        at = uses.groups[i].streams ? EBB_MAX(at, uses.groups[i].at) : at;
    return at;
}

/* Such an op may queue more work on the block at any moment. */
static bool may_be_in_open_op(const ebb_gpu *g, const ebb_gpu_block *block) {
    EBB_EACH (stream, g->sync.tracker.streams)
        if (stream->open_ops && block->used_at >= stream->opened_at)
            return true;
    return false;
}

/* Raises `at` to the last use of the live blocks on these pages. False if one is not seen. The heap
 * has a block for a moment before and after the GPU does, and then no work can use it. */
static bool add_live_uses(const ebb_gpu *g, uint32_t first, uint32_t count, uint64_t *at) {
    const ebb_heap *heap = &g->session.runtime.heap;
    uint64_t begin = first * g->vmm.page_bytes;
    for (ebb_pair found = {begin + count * g->vmm.page_bytes, 0};
         found.first > begin &&
         ebb_tree_floor(&heap->by_offset, (ebb_pair){found.first - 1, UINT64_MAX}, &found);) {
        const ebb_gpu_block *block = ebb_block_at(g, g->vmm.base + found.first);
        if (!block || found.first + block->size_bytes <= begin)
            continue;
        if (!is_seen(block) || may_be_in_open_op(g, block))
            return false;
        *at = EBB_MAX(*at, last_use(g, block));
    }
    return true;
}

bool ebb_seen_pages_await_uses(ebb_gpu *g, uint32_t first, uint32_t count) {
    uint64_t at = 0;
    if (!ebb_gpu_sees_pages(g) || !add_live_uses(g, first, count, &at))
        return false;
    for (uint32_t number = first; number < first + count; number++) {
        const ebb_page_uses *page = ebb_page_uses_at(&g->pending, number);
        if (page->exposed_until > g->sync.drained_at)
            return false;
        at = EBB_MAX(at, page->freed_use_at);
    }
    ebb_sync_finish_work(&g->sync, at);
    return true;
}

void ebb_seen_pages_note_free(ebb_gpu *g, const ebb_gpu_block *block) {
    uint64_t now = ++g->sync.tracker.clock, at = is_seen(block) ? last_use(g, block) : now;
    for (ebb_page_range range = ebb_block_pages(g, block); range.first < range.end; range.first++) {
        ebb_page_uses *page = ebb_page_uses_at(&g->pending, range.first);
        page->freed_use_at = EBB_MAX(page->freed_use_at, at);
        if (is_exposed(block))
            page->exposed_until = now;
    }
}
