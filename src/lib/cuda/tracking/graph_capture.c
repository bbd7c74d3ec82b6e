#include "lib/cuda/tracking/graph_capture.h"

#include "lib/cuda/backend/overlapped_moves.h"
#include "lib/cuda/device/process.h"
#include "lib/cuda/streams/host_wait.h"
#include "lib/cuda/tracking/blocks.h"
#include "lib/cuda/tracking/guard.h"
#include "lib/cuda/tracking/no_swap.h"

bool ebb_gpu_make_all_accessible(ebb_gpu *g, const char *reason) {
    if (g->plan_swaps)
        ebb_runtime_detach(&g->session.runtime, reason);
    ebb_overlapped_moves_settle(g);
    if (g->host_pool.mappable || !g->host_pool.used_count)
        return true;
    EBB_VEC(ebb_extent) all = {0};
    EBB_EACH (block, g->blocks)
        if (block->size_bytes)
            EBB_PUSH(all, ebb_gpu_extent(g, block));
    bool accessible = ebb_runtime_use(&g->session.runtime, &(ebb_open_op){0}, all.at, all.count);
    free(all.at);
    if (!accessible)
        ebb_log("out of memory: %s, which needs every block on the GPU, and they do not all fit in "
                "%s; raise --budget",
                reason, ebb_size_text(g->stats->limit_bytes).text);
    return accessible;
}

static bool begin_capture(ebb_gpu *g, CUstream stream) {
    static const char reason[] = "a CUDA graph was being captured";
    ebb_gpu_lock(g);
    bool allowed = true;
    ebb_gpu_guard_all(g, reason);
    if (g->session.has_runtime && !g->captures.count) {
        ebb_runtime_detach(&g->session.runtime, reason);
        allowed = ebb_gpu_make_all_accessible(g, reason);
        if (!ebb_sync_try_drain(&g->sync))
            ebb_sync_finish_copies(&g->sync);
    }
    EBB_EACH (known, g->sync.tracker.streams) /* other work is not tracked during a capture */
        known->collectives.after = 0;
    EBB_PUSH(g->captures, {stream, pthread_self()});
    ebb_gpu_unlock(g);
    return allowed;
}

bool ebb_capture_begin(CUstream stream) {
    bool allowed = true;
    EBB_EACH_GPU (g, ebb_the_cuda.present)
        allowed &= begin_capture(g, stream);
    if (!allowed)
        ebb_capture_check_ended(stream, false);
    return allowed;
}

static bool is_captured(CUstream stream) {
    CUstreamCaptureStatus status;
    return ebb_cu.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static void end_capture(ebb_gpu *g, CUstream stream) {
    for (size_t i = g->captures.count; i-- > 0;) {
        ebb_capture *capture = &g->captures.at[i];
        if (capture->stream == stream &&
            (stream != CU_STREAM_PER_THREAD || pthread_equal(capture->thread, pthread_self())))
            *capture = g->captures.at[--g->captures.count];
    }
    if (g->captures.count || !g->open)
        return;
    EBB_EACH (known, g->sync.tracker.streams)
        if (known->key.handle && !known->has_flags)
            ebb_tracker_read_flags(known);
    ebb_blocks_free_deferred(g);
}

void ebb_capture_check_ended(CUstream stream, bool ended) {
    EBB_EACH_GPU (g, ebb_the_cuda.present) {
        ebb_gpu_lock(g);
        if (g->captures.count && (ended || !is_captured(stream)))
            end_capture(g, stream);
        ebb_gpu_unlock(g);
    }
}

bool ebb_gpu_is_capturing(ebb_gpu *g, CUstream stream) {
    if (ebb_the_cuda.interposed || !g->open)
        return g->captures.count;
    if (g->captures.count && !is_captured(g->captures.at[0].stream))
        end_capture(g, g->captures.at[0].stream);
    if (!g->captures.count && stream && is_captured(stream))
        EBB_PUSH(g->captures, {stream, pthread_self()});
    return g->captures.count;
}

void ebb_capture_block(ebb_gpu *g, ebb_gpu_block *block) {
    if (!block->captured)
        EBB_PUSH(g->captured, (uint32_t)(block - g->blocks.at));
    for (uint32_t entry = 0; entry < g->sync.tracker.streams.count; entry++)
        ebb_sync_stream_at(&g->sync, entry)->has_unfenced_work |= /* not all work is captured */
            block->streams & ebb_stream_bit(entry) &&
            ebb_sync_stream_at(&g->sync, entry)->key.handle;
    block->captured = true;
    g->has_captured = true;
    ebb_block_keep(g, block, EBB_NO_SWAP_GRAPH);
}
