#include "lib/cuda/tracking/ops.h"

#include "base/text.h"
#include "lib/cuda/interpose/nccl_hooks.h"
#include "lib/cuda/tracking/blocks.h"

void ebb_gpu_stir(ebb_gpu *g) {
    ebb_gpu_thread_own()->worked |= ebb_gpu_bit(g->device);
    atomic_store_explicit(&g->stirred, true, memory_order_relaxed);
}

void ebb_op_open_as(ebb_gpu *g, ebb_gpu_op *op, const char *name, uint64_t name_hash) {
    ebb_gpu_thread *t = ebb_gpu_thread_own();
    op->number = ++g->op_count;
    t->open |= ebb_gpu_bit(g->device);
    ebb_gpu_stir(g);
    if (ebb_the_cuda.recording)
        ebb_record_device_op(g->device, name, name_hash, t->depth && t->site[0] ? t->site : NULL);
    if (!ebb_the_cuda.running)
        return;
    ebb_runtime_op_begin(&g->runtime, &op->planned, name_hash, NULL, 0);
    op->planned.needs_no_pins = !t->depth || g->cuda.tier.mappable;
}

void ebb_op_open(ebb_gpu *g, ebb_gpu_op *op) {
    const ebb_gpu_thread *t = ebb_gpu_thread_own();
    if (t->depth && !op->number)
        ebb_op_open_as(g, op, t->name, t->name_hash);
}

/* Work that went round the interposer may have been queued since another thread drained. A thread's
 * own stream is marked by that thread, since another could do so only through the legacy stream. */
static void leave_streams(ebb_gpu *g, const ebb_gpu_op *op) {
    ebb_timeline *line = &g->order.line;
    EBB_EACH (entry, op->entries) {
        ebb_stream *stream = ebb_order_at(&g->order, *entry);
        stream->open_ops -= stream->open_ops > 0;
        stream->busy |= stream->key.handle != NULL;
        if (stream->key.thread && line->blocked && line->program_streams > 1 && !g->captures.count)
            ebb_timeline_seal(line, stream);
    }
}

void ebb_op_close(ebb_gpu *g, ebb_gpu_op *op) {
    if (ebb_the_cuda.recording)
        ebb_record_device_op_end(g->device);
    if (ebb_the_cuda.running && g->open) {
        leave_streams(g, op);
        g->runtime.joins_barred += g->captures.count; /* joining would wait and map */
        if (ebb_pilot_note_op(&g->pilot, op->planned.name_hash))
            g->steer_due = true;
        ebb_runtime_op_end(&g->runtime, &op->planned);
        g->runtime.joins_barred -= g->captures.count;
    }
    ebb_gpu_thread_own()->open &= ~ebb_gpu_bit(g->device);
    op->number = op->streams = 0;
    op->entries.count = op->used.count = op->dated = 0;
    op->crowded_out = false;
}

void ebb_op_use_again(ebb_gpu *g, const ebb_gpu_op *op) {
    if (!g->runtime.pager.slow_count)
        return;
    for (size_t i = 0; ebb_the_gpu_thread->depth && i < op->used.count; i++) {
        const ebb_gpu_block *block = &g->blocks.at[op->used.at[i]];
        if (block->size_bytes)
            EBB_PUSH(g->due, ebb_gpu_extent(g, block));
    }
    for (size_t i = 0; !g->cuda.tier.mappable && i < g->kept.count; i++)
        EBB_PUSH(g->due, ebb_gpu_extent(g, &g->blocks.at[g->kept.at[i]]));
}

/* Where a page that is away is mapped nowhere, the op must wait for stuck work to make room. */
static bool fetch_due(ebb_gpu *g, ebb_gpu_op *op) {
    for (;;) {
        g->pending.refused = false;
        if (ebb_runtime_use(&g->runtime, &op->planned, g->due.at, g->due.count))
            return true;
        if (!g->pending.refused || g->cuda.tier.mappable)
            return g->pending.refused;
        ebb_pending_await_progress(g);
    }
}

void ebb_op_gather(ebb_gpu *g, ebb_gpu_op *op) {
    g->runtime.pager.epoch += !op->number; /* a guest opens no op to end the last one's pins */
    if (g->due.count && !fetch_due(g, op)) {
        op->crowded_out = !g->cuda.tier.mappable;
        if (op->crowded_out && !ebb_driver_death())
            ebb_say("out of memory: an op's blocks do not fit in %s together on GPU %d",
                    ebb_size_text(g->summary->limit_bytes).text, g->device);
        else if (!ebb_driver_death())
            ebb_runtime_warn_of_crowding(&g->runtime);
    }
    g->due.count = 0;
}

static bool waits_for_a_value(const ebb_work *work) {
    return work->kind == EBB_CALL_TRANSFER && (ebb_has_prefix(work->name, "cuStreamWaitValue") ||
                                               ebb_has_prefix(work->name, "cuStreamBatchMemOp"));
}

/* Another op since the last collective may have queued work that went round the interposer. */
static void note_collective(ebb_timeline *line, ebb_stream *stream) {
    uint64_t after = stream->collectives.after;
    if (!after || stream->work_count > stream->collectives.work_count + 1)
        after = EBB_MAX(stream->opened_at - 1, stream->launched_at);
    ebb_timeline_block(line, stream, false);
    stream->collectives.after = after;
    stream->collectives.work_count = stream->work_count;
}

/* A guest may be behind blockers on its own GPU. A program that is on plan with one stream pays for
 * no mark between one unvouched kernel and the next. */
void ebb_op_note_call(ebb_gpu *g, const ebb_work *work, bool vouched, uint32_t entry) {
    if (!ebb_the_cuda.running)
        return;
    ebb_timeline *line = &g->order.line;
    ebb_stream *stream = ebb_order_at(&g->order, entry);
    if (!vouched && work->kind != EBB_CALL_TRANSFER) {
        bool alone = line->program_streams == 1 && g->runtime.workers.at[0]->on_plan;
        ebb_timeline_block(line, stream, alone);
        ebb_uses_add(&g->pending.unvouched, ebb_stream_bit(entry), line->clock + 1);
    } else if (ebb_in_collective && ebb_collective_is_named && stream->open_ops) {
        note_collective(line, stream);
    } else if (ebb_in_collective || waits_for_a_value(work) ||
               (stream->key.context != g->order.context && ebb_any_blocker)) {
        ebb_timeline_block(line, stream, false);
    } else if (stream->after_blocker) {
        if (line->program_streams > 1 || !g->runtime.workers.at[0]->on_plan)
            ebb_timeline_mark_blockers_end(line, stream);
        stream->after_blocker = false;
        stream->collectives.after = 0;
    }
}

static void enter_stream(ebb_gpu *g, ebb_gpu_op *op, uint32_t entry) {
    ebb_timeline *line = &g->order.line;
    ebb_stream *stream = ebb_order_at(&g->order, entry);
    if (!stream->open_ops)
        stream->opened_at = line->clock;
    if (++stream->work_count > ebb_order_at(&g->order, line->busiest)->work_count)
        line->busiest = entry;
    op->dated = 0;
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

/* No mark is taken to follow an open op, so the time of a first use in it serves for all. */
static void date_uses(ebb_gpu *g, const ebb_gpu_op *op, ebb_stream_set streams) {
    uint64_t now = g->order.line.clock;
    for (size_t i = op->dated; i < op->used.count; i++) {
        ebb_gpu_block *block = &g->blocks.at[op->used.at[i]];
        if (streams == ebb_stream_bit(block->used_on))
            block->used_at = now;
        else
            ebb_pending_note_use(g, block, streams);
    }
}

void ebb_op_work_on(ebb_gpu *g, ebb_gpu_op *op, uint32_t entry) {
    if (!ebb_the_cuda.running)
        return;
    ebb_timeline *line = &g->order.line;
    ebb_stream *stream = ebb_order_at(&g->order, entry);
    if (!stream->busy)
        ebb_timeline_resume(line, stream);
    line->clock++;
    if (!has_entered(op, entry))
        enter_stream(g, op, entry);
    if (op->stream != entry)
        op->dated = 0;
    op->stream = entry;
    date_uses(g, op, op->streams | ebb_stream_bit(entry));
    ebb_order_catch_up(&g->order, stream);
    for (size_t i = op->dated; ebb_order_stopped_short(stream) && i < op->used.count; i++)
        if (g->blocks.at[op->used.at[i]].size_bytes)
            ebb_pending_follow_earlier(g, &g->blocks.at[op->used.at[i]], stream);
    op->dated = op->used.count = op->number ? op->used.count : 0;
}

void ebb_op_note_kernel(ebb_gpu *g, ebb_gpu_block *block, uint32_t stream) {
    uint32_t number = ebb_order_at(&g->order, stream)->number;
    if (block->worked_on == EBB_NONE)
        block->worked_on = number;
    else if (block->worked_on != number)
        ebb_block_share(g, block);
}
