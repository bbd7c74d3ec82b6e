#include "lib/cuda/tracking/ops.h"

#include "lib/cuda/backend/block_uses.h"
#include "lib/cuda/backend/busy_pages.h"
#include "lib/cuda/backend/overlapped_moves.h"
#include "lib/cuda/backend/seen_pages.h"
#include "lib/cuda/cupti/records.h"
#include "lib/cuda/streams/stream_wait.h"

void ebb_gpu_op_open_as(ebb_gpu *g, ebb_gpu_op *op, const char *name, uint64_t name_hash) {
    ebb_gpu_thread *t = ebb_gpu_thread_get();
    if (g->recomputes && !ebb_replaying)
        ebb_recompute_before_op(&g->session.recompute, &op->planned, name_hash);
    op->sole_stream = 0;
    op->number = ++g->op_count;
    t->open |= ebb_gpu_bit(g->device);
    ebb_gpu_note_activity(g);
    ebb_session_op_begin(ebb_gpu_session(g), &op->planned, name, name_hash,
                         t->depth ? t->site : NULL, NULL, 0);
    op->planned.needs_no_pins = !t->depth || g->host_pool.mappable;
}

void ebb_gpu_op_open(ebb_gpu *g, ebb_gpu_op *op) {
    const ebb_gpu_thread *t = ebb_gpu_thread_get();
    if (t->depth && !op->number)
        ebb_gpu_op_open_as(g, op, t->name, t->name_hash);
}

/* Work that bypassed the interposer may have been queued since another thread drained the GPU. A
 * per-thread stream is fenced by its own thread, since others can reach it only through the legacy
 * stream. */
static void leave_streams(ebb_gpu *g, const ebb_gpu_op *op) {
    ebb_stream_tracker *tracker = &g->sync.tracker;
    EBB_EACH (entry, op->entries) {
        ebb_stream_state *stream = ebb_sync_stream_at(&g->sync, *entry);
        stream->open_ops -= stream->open_ops > 0;
        stream->has_unfenced_work |= stream->key.handle != NULL;
        if (stream->key.thread && tracker->has_pending_deps && tracker->program_streams > 1 &&
            !g->captures.count)
            ebb_tracker_fence_all_work(tracker, stream);
    }
}

/* The op's kernels run while the host maps pages. Its fences let a later move wait for them
 * alone. */
static void copy_ahead(ebb_gpu *g, const ebb_gpu_op *op) {
    if (ebb_cupti_has_seen_bypass())
        ebb_overlapped_moves_settle(g);
    if (!ebb_gpu_sees_pages(g))
        return;
    EBB_EACH (entry, op->entries) {
        ebb_fence *fence =
            ebb_tracker_fence_all_work(&g->sync.tracker, ebb_sync_stream_at(&g->sync, *entry));
        if (fence)
            fence->fixed = true;
    }
    ebb_runtime_copy_ahead(&g->session.runtime, &op->planned);
}

void ebb_gpu_op_close(ebb_gpu *g, ebb_gpu_op *op) {
    ebb_session_record_op_end(ebb_gpu_session(g));
    if (g->session.has_runtime) {
        leave_streams(g, op);
        if (ebb_runtime_is_paging(&g->session.runtime))
            copy_ahead(g, op);
        g->session.runtime.attach_inhibits += g->captures.count; /* attaching would wait and map */
        if (ebb_session_op_end(ebb_gpu_session(g), &op->planned))
            g->autoplan_due = true;
        g->session.runtime.attach_inhibits -= g->captures.count;
    }
    ebb_gpu_thread_get()->open &= ~ebb_gpu_bit(g->device);
    op->number = op->streams = 0;
    op->entries.count = op->used.count = op->noted_count = 0;
    op->unmapped_operand = false;
}

void ebb_gpu_op_use_again(ebb_gpu *g, const ebb_gpu_op *op) {
    for (size_t i = 0; ebb_the_gpu_thread->depth && i < op->used.count; i++) {
        const ebb_gpu_block *block = &g->blocks.at[op->used.at[i]];
        if (block->size_bytes)
            EBB_PUSH(g->to_fetch, ebb_gpu_extent(g, block));
    }
    for (size_t i = 0; !g->host_pool.mappable && i < g->kept.count; i++)
        EBB_PUSH(g->to_fetch, ebb_gpu_extent(g, &g->blocks.at[g->kept.at[i]]));
}

/* If evicted pages are unmapped, the op must wait for blocked work to make room. */
static bool fetch_listed(ebb_gpu *g, ebb_gpu_op *op) {
    for (;;) {
        g->pending.found_busy = false;
        if (ebb_runtime_use(&g->session.runtime, &op->planned, g->to_fetch.at, g->to_fetch.count))
            return true;
        ebb_overlapped_moves_settle(g); /* the op will use some blocks in host memory */
        if (!g->pending.found_busy || g->host_pool.mappable)
            return g->pending.found_busy;
        ebb_busy_pages_await_progress(g);
    }
}

void ebb_gpu_op_make_resident(ebb_gpu *g, ebb_gpu_op *op) {
    /* Peer access opens no op, so it must release the last op's hold on its pages itself. */
    g->session.runtime.pager.epoch += !op->number;
    if (g->to_fetch.count && !fetch_listed(g, op)) {
        op->unmapped_operand = !g->host_pool.mappable;
        if (op->unmapped_operand && !ebb_driver_sticky_error())
            ebb_log(
                "out of memory: an op's blocks do not fit in %s together on GPU %d; raise --budget",
                ebb_size_text(g->stats->limit_bytes).text, g->device);
        else if (!ebb_driver_sticky_error())
            ebb_runtime_warn_op_too_large(&g->session.runtime);
    }
    g->to_fetch.count = 0;
}

static void enter_stream(ebb_gpu *g, ebb_gpu_op *op, uint32_t entry) {
    ebb_stream_tracker *tracker = &g->sync.tracker;
    ebb_stream_state *stream = ebb_sync_stream_at(&g->sync, entry);
    if (!stream->open_ops)
        stream->opened_at = tracker->clock;
    if (++stream->work_count > ebb_sync_stream_at(&g->sync, tracker->busiest)->work_count)
        tracker->busiest = entry;
    op->noted_count = 0;
    if (!op->number)
        return;
    stream->open_ops++;
    op->streams |= ebb_stream_bit(entry);
    EBB_PUSH(op->entries, entry);
}

static bool has_entered(const ebb_gpu_op *op, uint32_t entry) {
    EBB_EACH (entered, op->entries)
        if (*entered == entry)
            return true;
    return false;
}

/* No fence counts as covering an open op, so the time of a block's first use in the op serves for
 * all its uses there. */
static void note_new_uses(ebb_gpu *g, const ebb_gpu_op *op, ebb_stream_set streams) {
    uint64_t now = g->sync.tracker.clock;
    for (size_t i = op->noted_count; i < op->used.count; i++) {
        ebb_gpu_block *block = &g->blocks.at[op->used.at[i]];
        block->timed = block->declared;
        if (streams == ebb_stream_bit(block->used_on))
            block->used_at = now;
        else
            ebb_block_uses_add(g, block, streams);
    }
}

void ebb_gpu_op_use_stream(ebb_gpu *g, ebb_gpu_op *op, uint32_t entry) {
    if (!g->session.has_runtime)
        return;
    ebb_stream_tracker *tracker = &g->sync.tracker;
    ebb_stream_state *stream = ebb_sync_stream_at(&g->sync, entry);
    if (!stream->has_unfenced_work)
        ebb_tracker_begin_work(tracker, stream);
    tracker->clock++;
    if (!has_entered(op, entry))
        enter_stream(g, op, entry);
    if (op->stream != entry)
        op->noted_count = 0;
    op->stream = entry;
    note_new_uses(g, op, op->streams | ebb_stream_bit(entry));
    ebb_sync_update_waits(&g->sync, stream);
    for (size_t i = op->noted_count; ebb_sync_has_skipped_waits(stream) && i < op->used.count; i++)
        if (g->blocks.at[op->used.at[i]].size_bytes)
            ebb_block_wait_for_earlier_uses(g, &g->blocks.at[op->used.at[i]], stream);
    op->noted_count = op->used.count = op->number ? op->used.count : 0;
}

void ebb_block_use_outside_op(ebb_gpu *g, const ebb_gpu_block *block, uint32_t entry) {
    ebb_gpu_op none = {0};
    ebb_gpu_op_note_block(g, &none, block);
    ebb_gpu_op_use_stream(g, &none, entry);
    free(none.used.at);
}
