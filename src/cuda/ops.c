#include "cuda/ops.h"

#include "cuda/blocks.h"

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
    if (ebb_the_cuda.running)
        ebb_runtime_op_begin(&g->runtime, &op->planned, name_hash, NULL, 0);
}

void ebb_op_open(ebb_gpu *g, ebb_gpu_op *op) {
    const ebb_gpu_thread *t = ebb_gpu_thread_own();
    if (t->depth && !op->number)
        ebb_op_open_as(g, op, t->name, t->name_hash);
}

/* Work that went round the interposer may have been queued since another thread drained. */
static void mark_streams_busy(ebb_gpu *g, const ebb_gpu_op *op) {
    for (uint32_t entry = 0; op->streams && entry < g->order.streams.count; entry++) {
        ebb_stream *stream = &g->order.streams.at[entry];
        stream->busy |= (op->streams & ebb_stream_bit(entry)) && stream->key.handle;
    }
}

void ebb_op_close(ebb_gpu *g, ebb_gpu_op *op) {
    if (ebb_the_cuda.recording)
        ebb_record_device_op_end(g->device);
    if (ebb_the_cuda.running && g->open) {
        mark_streams_busy(g, op);
        g->runtime.joins_barred += g->captures.count; /* joining would wait and map */
        if (ebb_pilot_note_op(&g->pilot, op->planned.name_hash))
            g->steer_due = true;
        ebb_runtime_op_end(&g->runtime, &op->planned);
        g->runtime.joins_barred -= g->captures.count;
    }
    ebb_gpu_thread_own()->open &= ~ebb_gpu_bit(g->device);
    op->number = op->streams = 0;
    op->blocks.count = 0;
    op->crowded_out = false;
}

void ebb_op_use_again(ebb_gpu *g, const ebb_gpu_op *op) {
    if (!g->runtime.pager.slow_count)
        return;
    EBB_EACH (address, op->blocks) {
        const ebb_gpu_block *block = ebb_block_at(g, *address);
        if (block)
            EBB_PUSH(g->due, ebb_gpu_extent(g, block));
    }
    for (size_t i = 0; !g->cuda.tier.mappable && i < g->kept.count; i++)
        EBB_PUSH(g->due, ebb_gpu_extent(g, &g->blocks.at[g->kept.at[i]]));
}

void ebb_op_gather(ebb_gpu *g, ebb_gpu_op *op) {
    g->runtime.pager.epoch += !op->number; /* a guest opens no op to end the last one's pins */
    if (g->due.count && !ebb_runtime_use(&g->runtime, &op->planned, g->due.at, g->due.count)) {
        op->crowded_out = !g->cuda.tier.mappable;
        if (op->crowded_out && !ebb_driver_death())
            ebb_say("out of memory: an op's blocks do not fit in %s together on GPU %d",
                    ebb_size_text(g->summary->limit_bytes).text, g->device);
        else if (!ebb_driver_death())
            ebb_runtime_warn_of_crowding(&g->runtime);
    }
    g->due.count = 0;
}

void ebb_op_work_on(ebb_gpu *g, ebb_gpu_op *op, uint32_t stream) {
    if (op->number)
        op->streams |= ebb_stream_bit(stream);
    g->order.streams.at[stream].busy = true;
    if (ebb_the_cuda.running)
        ebb_order_catch_up(&g->order, stream);
}

void ebb_op_note_kernel(ebb_gpu *g, ebb_gpu_block *block, uint32_t stream) {
    uint32_t number = g->order.streams.at[stream].number;
    if (block->worked_on == EBB_NONE)
        block->worked_on = number;
    else if (block->worked_on != number)
        ebb_block_share(g, block);
}
