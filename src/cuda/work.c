#include "cuda/work.h"

#include "cuda/blocks.h"
#include "cuda/graphs.h"
#include "cuda/ops.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    ebb_gpu_block *block;
    bool sure;
} hit;

static EBB_VEC(hit) hits; /* of the call that holds the lock */

static inline void scan(const ebb_gpu *g, const char *bytes, size_t size_bytes, bool sure) {
    EBB_RESERVE(hits, hits.count + size_bytes / sizeof(uint64_t));
    for (size_t at = 0; at + sizeof(uint64_t) <= size_bytes; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, bytes + at, sizeof word);
        ebb_gpu_block *block = ebb_gpu_find(g, word);
        if (block)
            hits.at[hits.count++] = (hit){block, sure};
    }
}

/* Returns whether the arguments could be read. */
static bool scan_kernel(const ebb_gpu *g, const ebb_work *work, const ebb_kernel *kernel) {
    const char *buffer = NULL;
    size_t buffer_bytes = 0;
    for (void **pair = work->extra; pair && pair[0] != CU_LAUNCH_PARAM_END; pair += 2) {
        if (pair[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = pair[1];
        else if (pair[0] == CU_LAUNCH_PARAM_BUFFER_SIZE && pair[1])
            buffer_bytes = *(const size_t *)pair[1];
    }
    if (!buffer && !work->parameters)
        return true;
    if (!kernel->known && buffer)
        scan(g, buffer, buffer_bytes, false);
    if (!kernel->known)
        return buffer;
    EBB_EACH (parameter, kernel->parameters) {
        size_t size_bytes = parameter->size_bytes, padding = -parameter->offset_bytes % 8;
        if (buffer && parameter->offset_bytes + size_bytes > buffer_bytes)
            size_bytes = buffer_bytes - EBB_MIN(buffer_bytes, parameter->offset_bytes);
        const char *bytes =
            buffer ? buffer + parameter->offset_bytes : work->parameters[parameter->number];
        if (bytes && size_bytes > padding)
            scan(g, bytes + padding, size_bytes - padding, size_bytes == sizeof(uint64_t));
    }
    return true;
}

/* Returns whether the hits are all that the work can be using. */
static bool find_hits(const ebb_gpu *g, const ebb_work *work, const ebb_kernel *kernel) {
    hits.count = 0;
    if (kernel)
        return scan_kernel(g, work, kernel);
    if (work->kind == EBB_WORK_GRAPH) {
        EBB_EACH (number, g->captured)
            EBB_PUSH(hits, {&g->blocks.at[*number], true});
        return !g->built_graphs;
    }
    for (size_t i = 0; i < EBB_LENGTH(work->operands); i++)
        if (work->operands[i].bytes)
            scan(g, work->operands[i].bytes, work->operands[i].size_bytes, work->operands[i].sure);
    return work->kind != EBB_WORK_UNKNOWN;
}

/* An op that is vouched for has named its blocks, and its structs are full of stale addresses. But
 * a pointer passed by itself is meant, and a block that no op has ever named is a workspace. */
static void take_hits_in_op(ebb_gpu *g, ebb_gpu_op *op, uint32_t stream) {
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
static void take_hits_alone(ebb_gpu *g, ebb_gpu_op *op, const ebb_work *work, uint32_t stream) {
    bool kernel = work->kind == EBB_WORK_KERNEL;
    bool anchoring = kernel && g->swaps && !g->runtime.script->swaps_scanned;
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
    if (work->kind == EBB_WORK_UNKNOWN)
        ebb_order_drain(&g->order);
    return exposed;
}

static void capture(ebb_gpu *g, bool whole, uint32_t stream) {
    EBB_EACH (h, hits) {
        h->block->streams |= ebb_stream_bit(stream);
        ebb_capture_block(g, h->block);
    }
    g->built_graphs |= !whole;
}

static CUresult admit(ebb_gpu *g, ebb_work *work, CUcontext context) {
    ebb_gpu_op *op = ebb_op_own();
    const ebb_kernel *kernel =
        work->kind == EBB_WORK_KERNEL ? ebb_kernel_of(&g->kernels, work->function) : NULL;
    bool vouched = op->depth && work->kind != EBB_WORK_GRAPH;
    bool whole = find_hits(g, work, kernel) || (vouched && work->kind != EBB_WORK_UNKNOWN);
    if (context != g->order.context && whole && !hits.count && !op->number)
        return CUDA_SUCCESS;
    uint32_t stream = ebb_gpu_stream(g, context, work->stream, work->per_thread);
    if (g->captures.count) {
        capture(g, whole, stream);
        return CUDA_SUCCESS;
    }
    const char *name = kernel ? kernel->name : work->name;
    work->own_op = !op->depth;
    if (work->own_op)
        ebb_op_open_as(g, op, name,
                       kernel ? kernel->name_hash : ebb_hash_text(name, EBB_NAME_BYTES));
    else
        ebb_op_open(g, op);
    if (vouched)
        take_hits_in_op(g, op, stream);
    else
        take_hits_alone(g, op, work, stream);
    ebb_op_gather(g, op);
    if (op->crowded_out || (!whole && !go_blind(g, work, name, stream))) {
        if (work->own_op)
            ebb_op_close(g, op);
        return CUDA_ERROR_OUT_OF_MEMORY;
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
    bool draining = work->counted && work->kind == EBB_WORK_UNKNOWN;
    if (!work->own_op && !draining)
        return;
    ebb_gpu *g = ebb_gpu_lock();
    if (draining && !g->captures.count)
        ebb_order_drain(&g->order);
    if (work->own_op)
        ebb_op_close(g, ebb_op_own());
    ebb_gpu_unlock(g);
}
