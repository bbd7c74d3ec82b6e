#include "lib/cuda/tracking/ops.h"

#include "base/text.h"
#include "lib/cuda/interpose/nccl_hooks.h"
#include "lib/cuda/tracking/blocks.h"

void ebb_gpu_note_activity(ebb_gpu *g) {
    ebb_gpu_thread_get()->used_gpus |= ebb_gpu_bit(g->device);
    atomic_store_explicit(&g->active_since_step, true, memory_order_relaxed);
}

void ebb_gpu_op_open_as(ebb_gpu *g, ebb_gpu_op *op, const char *name, uint64_t name_hash) {
    ebb_gpu_thread *t = ebb_gpu_thread_get();
    op->number = ++g->op_count;
    t->open |= ebb_gpu_bit(g->device);
    ebb_gpu_note_activity(g);
    if (ebb_the_cuda.recording)
        ebb_record_device_op(g->device, name, name_hash, t->depth && t->site[0] ? t->site : NULL);
    if (!ebb_the_cuda.running)
        return;
    ebb_runtime_op_begin(&g->runtime, &op->planned, name_hash, NULL, 0);
    op->planned.needs_no_pins = !t->depth || g->cuda.host_pool.mappable;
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

void ebb_gpu_op_close(ebb_gpu *g, ebb_gpu_op *op) {
    if (ebb_the_cuda.recording)
        ebb_record_device_op_end(g->device);
    if (ebb_the_cuda.running && g->open) {
        leave_streams(g, op);
        g->runtime.attach_inhibits += g->captures.count; /* attaching would wait and map */
        if (ebb_autoplan_note_op(&g->autoplan, op->planned.name_hash))
            g->autoplan_due = true;
        ebb_runtime_op_end(&g->runtime, &op->planned);
        g->runtime.attach_inhibits -= g->captures.count;
    }
    ebb_gpu_thread_get()->open &= ~ebb_gpu_bit(g->device);
    op->number = op->streams = 0;
    op->entries.count = op->used.count = op->noted_count = 0;
    op->unmapped_operand = false;
}

void ebb_gpu_op_use_again(ebb_gpu *g, const ebb_gpu_op *op) {
    if (!g->runtime.pager.slow_count)
        return;
    for (size_t i = 0; ebb_the_gpu_thread->depth && i < op->used.count; i++) {
        const ebb_gpu_block *block = &g->blocks.at[op->used.at[i]];
        if (block->size_bytes)
            EBB_PUSH(g->to_fetch, ebb_gpu_extent(g, block));
    }
    for (size_t i = 0; !g->cuda.host_pool.mappable && i < g->kept.count; i++)
        EBB_PUSH(g->to_fetch, ebb_gpu_extent(g, &g->blocks.at[g->kept.at[i]]));
}

/* If evicted pages are unmapped, the op must wait for blocked work to make room. */
static bool fetch_listed(ebb_gpu *g, ebb_gpu_op *op) {
    for (;;) {
        g->pending.found_busy = false;
        if (ebb_runtime_use(&g->runtime, &op->planned, g->to_fetch.at, g->to_fetch.count))
            return true;
        if (!g->pending.found_busy || g->cuda.host_pool.mappable)
            return g->pending.found_busy;
        ebb_busy_pages_await_progress(g);
    }
}

void ebb_gpu_op_make_resident(ebb_gpu *g, ebb_gpu_op *op) {
    g->runtime.pager.epoch +=
        !op->number; /* peer access opens no op to release the last op's pages */
    if (g->to_fetch.count && !fetch_listed(g, op)) {
        op->unmapped_operand = !g->cuda.host_pool.mappable;
        if (op->unmapped_operand && !ebb_driver_sticky_error())
            ebb_log("out of memory: an op's blocks do not fit in %s together on GPU %d",
                    ebb_size_text(g->stats->limit_bytes).text, g->device);
        else if (!ebb_driver_sticky_error())
            ebb_runtime_warn_op_too_large(&g->runtime);
    }
    g->to_fetch.count = 0;
}

static bool waits_for_a_value(const ebb_gpu_launch *launch) {
    return launch->kind == EBB_LAUNCH_TRANSFER &&
           (ebb_has_prefix(launch->name, "cuStreamWaitValue") ||
            ebb_has_prefix(launch->name, "cuStreamBatchMemOp"));
}

/* Another op since the last collective may have queued work that bypassed the interposer. */
static void note_collective(ebb_stream_tracker *tracker, ebb_stream_state *stream) {
    uint64_t after = stream->collectives.after;
    if (!after || stream->work_count > stream->collectives.work_count + 1)
        after = EBB_MAX(stream->opened_at - 1, stream->launched_at);
    ebb_tracker_add_host_dep(tracker, stream, false);
    stream->collectives.after = after;
    stream->collectives.work_count = stream->work_count;
}

/* A peer's stream may have host dependencies on its own GPU. A program that is on plan with one
 * stream pays for no fence between consecutive undeclared kernels. */
void ebb_gpu_op_note_launch(ebb_gpu *g, const ebb_gpu_launch *launch, bool operands_declared,
                            uint32_t entry) {
    if (!ebb_the_cuda.running)
        return;
    ebb_stream_tracker *tracker = &g->sync.tracker;
    ebb_stream_state *stream = ebb_sync_stream_at(&g->sync, entry);
    if (!operands_declared && launch->kind != EBB_LAUNCH_TRANSFER) {
        bool alone = tracker->program_streams == 1 && g->runtime.workers.at[0]->on_plan;
        ebb_tracker_add_host_dep(tracker, stream, alone);
        ebb_use_times_add(&g->pending.undeclared_kernels, ebb_stream_bit(entry),
                          tracker->clock + 1);
    } else if (ebb_in_collective && ebb_collective_declares_buffers && stream->open_ops) {
        note_collective(tracker, stream);
    } else if (ebb_in_collective || waits_for_a_value(launch) ||
               (stream->key.context != g->sync.context && ebb_any_host_dep)) {
        ebb_tracker_add_host_dep(tracker, stream, false);
    } else if (stream->after_host_dep) {
        if (tracker->program_streams > 1 || !g->runtime.workers.at[0]->on_plan)
            ebb_tracker_fence_host_dep(tracker, stream);
        stream->after_host_dep = false;
        stream->collectives.after = 0;
    }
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
        if (streams == ebb_stream_bit(block->used_on))
            block->used_at = now;
        else
            ebb_block_uses_add(g, block, streams);
    }
}

void ebb_gpu_op_use_stream(ebb_gpu *g, ebb_gpu_op *op, uint32_t entry) {
    if (!ebb_the_cuda.running)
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

void ebb_block_note_kernel_stream(ebb_gpu *g, ebb_gpu_block *block, uint32_t stream) {
    uint32_t number = ebb_sync_stream_at(&g->sync, stream)->number;
    if (block->first_kernel_stream == EBB_NONE)
        block->first_kernel_stream = number;
    else if (block->first_kernel_stream != number)
        ebb_block_mark_multi_stream(g, block);
}
