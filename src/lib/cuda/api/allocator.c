/* The public API (ebbtide/cuda.h) through which a framework allocates or reports its GPU blocks. */
#include "ebbtide/cuda.h"
#include "lib/cuda/device/block_lookup.h"
#include "lib/cuda/device/context_lookup.h"
#include "lib/cuda/device/gpu_stats.h"
#include "lib/cuda/lifecycle/gpu_context.h"
#include "lib/cuda/lifecycle/startup.h"
#include "lib/cuda/tracking/blocks.h"
#include "lib/cuda/tracking/graph_capture.h"
#include "lib/cuda/tracking/guard.h"
#include "lib/cuda/tracking/no_swap.h"
#include "lib/cuda/tracking/ops.h"
#include "lib/recorder/recorder.h"
#include "lib/runtime/settings.h"

unsigned ebb_cuda_attach(void) {
    if (!ebb_cuda_read_settings())
        return 0;
    ebb_the_cuda.framework = true;
    return (ebb_settings_get()->recording ? EBB_CUDA_RECORDING : 0) |
           (ebb_cuda_allocates() ? EBB_CUDA_RUNNING : 0);
}

static uint32_t entry_of(ebb_gpu *g, void *stream) {
    return ebb_gpu_stream(g, ebb_gpu_stream_context(g, stream), stream, false);
}

/* The GPU, locked, if it accepts new blocks now; otherwise NULL. */
static ebb_gpu *lock_for_blocks(int device, void *stream) {
    ebb_gpu *g = ebb_gpu_for_device(device);
    if (!g)
        return NULL;
    ebb_gpu_lock(g);
    if ((g->open || !g->captures.count) && ebb_gpu_ensure_open(g, NULL) &&
        !ebb_gpu_is_capturing(g, stream))
        return g;
    ebb_gpu_unlock(g);
    return NULL;
}

/* A replay must not fail for the budget's sake. */
static void *alloc_in_replay(ebb_gpu *g, size_t size_bytes, uint32_t stream) {
    void *block = ebb_replay_alloc(&g->session.recompute, size_bytes);
    g->session.runtime.rebuilding = true;
    block = block ? block : (void *)(uintptr_t)ebb_block_alloc(g, size_bytes, stream);
    g->session.runtime.rebuilding = false;
    return block;
}

ebb_cuda_answer ebb_cuda_alloc(int device, size_t size_bytes, void *stream, void **block) {
    *block = NULL;
    bool allocating = ebb_cuda_allocates() && size_bytes;
    ebb_gpu *g = allocating ? lock_for_blocks(device, stream) : NULL;
    if (!g)
        return EBB_CUDA_DECLINED;
    uint32_t entry = entry_of(g, stream);
    *block = ebb_session_is_replaying(&g->session)
                 ? alloc_in_replay(g, size_bytes, entry)
                 : (void *)(uintptr_t)ebb_block_alloc(g, size_bytes, entry);
    bool recording = g->session.recorded && ebb_recorder_is_writing();
    atomic_store_explicit(&g->knows_results,
                          ebb_runtime_is_on_plan(&g->session.runtime) && !recording &&
                              !g->session.runtime.replays &&
                              !ebb_worker_is_flexible(g->session.runtime.workers.at[0]),
                          memory_order_relaxed);
    ebb_gpu_unlock(g);
    return *block ? EBB_CUDA_SERVED : EBB_CUDA_EXHAUSTED;
}

static size_t free_block(const void *address, bool from_runtime) {
    ebb_gpu_block *block;
    ebb_gpu *g = ebb_gpu_lock_owner((uintptr_t)address, &block);
    if (!g)
        return 0;
    size_t size_bytes = block->address == (uintptr_t)address && block->from_runtime == from_runtime
                            ? block->size_bytes
                            : 0;
    bool is_replays = size_bytes && ebb_session_is_replaying(&g->session) &&
                      ebb_replay_free(&g->session.recompute, address);
    if (!is_replays && block->for_replays) /* it has been freed already */
        size_bytes = 0;
    if (size_bytes && !is_replays)
        ebb_block_free(g, block);
    ebb_gpu_unlock(g);
    return size_bytes;
}

size_t ebb_cuda_free(void *block) {
    return free_block(block, true);
}

void ebb_cuda_note_free(const void *block) {
    free_block(block, false);
}

size_t ebb_cuda_find(const void *address, void **beginning) {
    ebb_gpu_block *block;
    ebb_gpu *g = ebb_gpu_lock_owner((uintptr_t)address, &block);
    if (!g)
        return 0;
    bool visible = block->from_runtime && (!block->for_replays || ebb_replaying);
    size_t size_bytes = visible ? block->size_bytes : 0;
    if (size_bytes && beginning)
        *beginning = (void *)(uintptr_t)block->address;
    ebb_gpu_unlock(g);
    return size_bytes;
}

int ebb_cuda_device_of(const void *address) {
    const ebb_gpu *g = ebb_gpu_that_allocated((uintptr_t)address);
    return g ? g->device : -1;
}

/* The peer's launches may not show the block, so its stream waits now for any replay. */
static void lend_to_peer(ebb_gpu *g, const void *address, uint32_t entry) {
    ebb_gpu_block *block = ebb_gpu_expose(g, (uintptr_t)address);
    if (block && block->replayed && !g->captures.count)
        ebb_block_use_outside_op(g, block, entry);
}

void ebb_cuda_use_on(const void *address, void *stream) {
    ebb_gpu_block *block;
    ebb_gpu *g = ebb_cuda_is_active() ? ebb_gpu_lock_owner((uintptr_t)address, &block) : NULL;
    if (!g)
        return;
    uint32_t entry = entry_of(g, stream);
    bool on_others = block->streams & ~ebb_stream_bit(entry);
    block->streams |= ebb_stream_bit(entry);
    if (ebb_gpu_is_peer_context(g, ebb_sync_stream_at(&g->sync, entry)->key.context))
        lend_to_peer(g, address, entry);
    else if (on_others)
        ebb_block_mark_multi_stream(g, block);
    ebb_gpu_unlock(g);
}

void ebb_cuda_keep(const void *address) {
    ebb_gpu_block *block;
    ebb_gpu *g = ebb_cuda_is_active() ? ebb_gpu_lock_owner((uintptr_t)address, &block) : NULL;
    if (!g)
        return;
    ebb_gpu_expose(g, (uintptr_t)address);
    ebb_gpu_unlock(g);
}

void ebb_cuda_note_alloc(int device, const void *block, size_t size_bytes, void *stream) {
    bool noting = ebb_cuda_only_records() && size_bytes;
    ebb_gpu *g = noting ? lock_for_blocks(device, stream) : NULL;
    if (!g)
        return;
    ebb_block_add_external(g, (uintptr_t)block, size_bytes, entry_of(g, stream));
    ebb_gpu_unlock(g);
}

void ebb_cuda_note_pool(int device, int64_t change_bytes) {
    ebb_gpu *g = ebb_cuda_only_records() ? ebb_gpu_for_device(device) : NULL;
    if (!g)
        return;
    ebb_gpu_lock(g);
    if (g->open || (!g->captures.count && ebb_gpu_ensure_open(g, NULL))) {
        g->pool_bytes += change_bytes;
        ebb_gpu_note_usage(g, false);
    }
    ebb_gpu_unlock(g);
}

void ebb_cuda_get_usage_on(int device, ebb_cuda_usage *usage) {
    *usage = (ebb_cuda_usage){.device = -1};
    EBB_EACH_GPU (g, ebb_the_cuda.open & ebb_gpu_bit(device))
        *usage = (ebb_cuda_usage){device, g->vmm.held_bytes,
                                  ebb_cuda_allocates() ? g->stats->limit_bytes : 0};
}

void ebb_cuda_get_usage(ebb_cuda_usage *usage) {
    ebb_cuda_get_usage_on(ebb_the_cuda.first, usage);
}

static void trim(ebb_gpu *g) {
    ebb_context_guard guard = ebb_driver_enter(g->sync.context);
    ebb_pager_trim(&g->session.runtime.pager);
    EBB_EACH (frame, g->session.runtime.pager.free_frames)
        ebb_vmm_release(&g->vmm, *frame);
    ebb_driver_leave(guard);
}

void ebb_cuda_trim(void) {
    EBB_EACH_GPU (g, ebb_gpus_with_runtime()) {
        ebb_gpu_lock(g);
        if (g->open && !ebb_gpu_is_capturing(g, NULL))
            trim(g);
        ebb_gpu_unlock(g);
    }
}
