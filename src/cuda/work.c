#include "cuda/work.h"

#include "cuda/blocks.h"
#include "cuda/graphs.h"
#include "cuda/ops.h"
#include "cuda/piloting.h"
#include "cuda/scan.h"

/* An op that is vouched for has named its blocks, and its structs are full of stale addresses. But
 * a pointer passed by itself is meant, and a block that no op has ever named is a workspace. */
static void take_hits_in_op(ebb_gpu *g, ebb_gpu_op *op, ebb_hits hits, uint32_t stream) {
    EBB_EACH (h, hits) {
        ebb_gpu_block *block = h->block;
        bool unnamed = block->met_in != op->number;
        if (unnamed && block->named && !h->sure) {
            if (g->running)
                g->summary->stale_hits++;
            continue;
        }
        block->streams |= ebb_stream_bit(stream);
        if (unnamed && g->recording)
            ebb_record_device_hit(block->address, false);
        if (unnamed && !block->named)
            ebb_block_keep(g, block, EBB_HOLD_UNNAMED);
        ebb_op_use(g, op, block);
    }
}

/* A kernel may store a pointer for a later one, so only a validated plan may swap what it is given.
 * A copy stores none. */
static void take_hits_alone(ebb_gpu *g, ebb_gpu_op *op, ebb_hits hits, bool kernel,
                            uint32_t stream) {
    bool anchoring =
        kernel && (g->pilot.runtime || (g->swaps && !g->runtime.script->swaps_scanned));
    EBB_EACH (h, hits) {
        ebb_gpu_block *block = h->block;
        if (g->recording && (h->sure || block->met_in != op->number))
            ebb_record_device_hit(block->address, h->sure);
        block->streams |= ebb_stream_bit(stream);
        block->named |= h->sure;
        ebb_op_use(g, op, block);
        if (g->recording && kernel && h->sure)
            ebb_op_note_kernel(g, block, stream);
        if (anchoring && !block->anchored) {
            block->anchored = true;
            ebb_runtime_anchor(&g->runtime, (void *)(uintptr_t)block->address);
        }
    }
}

static bool go_blind(ebb_gpu *g, const ebb_work *work, const char *name, uint32_t stream) {
    if (g->recording) {
        char *gap = ebb_format("the blocks that %s uses cannot be told", name);
        ebb_record_device_gap(gap);
        free(gap);
    }
    g->blind_streams |= ebb_stream_bit(stream);
    if (!g->running)
        return true;
    bool exposed = ebb_gpu_expose_all(g, "a launch's arguments could not be read");
    if (work->kind == EBB_CALL_UNKNOWN)
        ebb_order_drain(&g->order);
    return exposed;
}

static void capture(ebb_gpu *g, ebb_hits hits, uint32_t stream) {
    EBB_EACH (h, hits) {
        h->block->streams |= ebb_stream_bit(stream);
        ebb_capture_block(g, h->block);
    }
    g->built_graphs |= !hits.whole;
}

static CUresult admit(ebb_gpu *g, ebb_work *work, CUcontext context) {
    ebb_gpu_op *op = ebb_op_own();
    const ebb_kernel *kernel =
        work->kind == EBB_CALL_KERNEL ? ebb_kernel_of(&g->kernels, work->function) : NULL;
    bool vouched = op->depth && work->kind != EBB_CALL_GRAPH;
    ebb_hits hits = ebb_scan(g, work, kernel);
    hits.whole |= vouched && work->kind != EBB_CALL_UNKNOWN;
    if (context != g->order.context && hits.whole && !hits.count && !op->number)
        return CUDA_SUCCESS;
    uint32_t stream = ebb_gpu_stream(g, context, work->stream, work->per_thread);
    if (g->captures.count) {
        capture(g, hits, stream);
        return CUDA_SUCCESS;
    }
    const char *name = kernel ? kernel->name : work->name;
    work->own_op = !op->depth;
    if (work->own_op)
        ebb_op_open_as(g, op, name,
                       kernel ? kernel->name_hash : ebb_hash_text(name, EBB_NAME_BYTES));
    else
        ebb_op_open(g, op);
    op->planned.allocates_nothing = work->own_op;
    if (vouched)
        take_hits_in_op(g, op, hits, stream);
    else
        take_hits_alone(g, op, hits, kernel, stream);
    ebb_op_use_again(g, op);
    ebb_op_gather(g, op);
    if (op->crowded_out || (!hits.whole && !go_blind(g, work, name, stream))) {
        if (work->own_op)
            ebb_op_close(g, op);
        return ebb_driver_shortage();
    }
    ebb_op_work_on(g, op, stream);
    if (kernel && g->running) {
        ebb_stream *entry = &g->order.streams.at[stream];
        work->after_handover = g->aliases && entry->launched_at < g->order.handover_at;
        entry->launched_at = g->order.clock;
    }
    work->counted = g->running;
    if (work->counted)
        atomic_fetch_add(&g->order.launching, 1);
    return CUDA_SUCCESS;
}

CUresult ebb_work_begin(ebb_work *work) {
    CUcontext context = NULL;
    CUresult result = CUDA_SUCCESS;
    if (!ebb_the_gpu.open)
        return result;
    result = ebb_cu.cuCtxGetCurrent(&context);
    if (result != CUDA_SUCCESS)
        return result;
    ebb_gpu *g = ebb_gpu_lock();
    if (g->open)
        result = admit(g, work, context ? context : g->order.context);
    ebb_gpu_unlock(g);
    return result;
}

void ebb_work_end(const ebb_work *work) {
    if (work->counted)
        atomic_fetch_sub(&ebb_the_gpu.order.launching, 1);
    bool draining = work->counted && work->kind == EBB_CALL_UNKNOWN;
    if (!work->own_op && !draining)
        return;
    ebb_gpu *g = ebb_gpu_lock();
    if (draining && !g->captures.count)
        ebb_order_drain(&g->order);
    if (work->own_op)
        ebb_op_close(g, ebb_op_own());
    ebb_gpu_unlock(g);
    ebb_gpu_steer(g);
}
