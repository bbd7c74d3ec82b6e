#include "lib/cuda/tracking/blocks.h"

#include "lib/cuda/backend/block_uses.h"
#include "lib/cuda/backend/seen_pages.h"
#include "lib/cuda/backend/stream_alloc.h"
#include "lib/cuda/device/block_lookup.h"
#include "lib/cuda/tracking/escaped_blocks.h"
#include "lib/cuda/tracking/no_swap.h"
#include "lib/cuda/tracking/ops.h"
#include "lib/cuda/tracking/pointer_tables.h"
#include "lib/session/alloc_failure.h"

static ebb_gpu_block *add(ebb_gpu *g, uint64_t address, uint64_t size_bytes, uint32_t stream,
                          bool from_runtime) {
    while (!g->unused.count) {
        if (g->blocks.count)
            EBB_PUSH(g->unused, (uint32_t)g->blocks.count);
        EBB_PUSH(g->blocks, {0});
    }
    uint32_t number = g->unused.at[--g->unused.count];
    g->blocks.at[number] = (ebb_gpu_block){address,
                                           size_bytes,
                                           stream == EBB_NONE ? 0 : ebb_stream_bit(stream),
                                           ebb_gpu_op_current(g)->number,
                                           EBB_NONE,
                                           .from_runtime = from_runtime,
                                           .used_on = (uint8_t)(stream % EBB_STREAM_BITS),
                                           .allocated_on = (uint16_t)stream,
                                           .allocated_at = g->sync.tracker.clock};
    ebb_block_index_set(&g->index, address, size_bytes, number);
    *ebb_gpu_cached_block(g, address) = number;
    ebb_address_bounds_extend(&g->bounds, address, size_bytes);
    ebb_address_bounds_extend(&ebb_the_cuda.bounds, address, size_bytes);
    ebb_gpu_note_activity(g);
    ebb_session_record_alloc(ebb_gpu_session(g), address, size_bytes,
                             stream == EBB_NONE ? 0 : ebb_sync_stream_at(&g->sync, stream)->number);
    if (!ebb_the_cuda.framework) /* the program has its address, and every kernel is foreign */
        ebb_block_record_scanned(g, &g->blocks.at[number]);
    ebb_tables_note_alloc(g, &g->blocks.at[number]);
    return &g->blocks.at[number];
}

static void explain_failure(ebb_gpu *g, const ebb_gpu_op *op, uint64_t size_bytes) {
    const ebb_gpu_thread *t = ebb_gpu_thread_get();
    EBB_VEC(uintptr_t) addresses = {0};
    for (size_t i = 0; op->number && i < op->used.count; i++)
        if (g->blocks.at[op->used.at[i]].size_bytes)
            EBB_PUSH(addresses, g->blocks.at[op->used.at[i]].address);
    ebb_explain_alloc_failure(ebb_gpu_session(g), t->depth && !ebb_replaying ? t->name : NULL,
                              addresses.at, addresses.count, size_bytes);
    free(addresses.at);
}

uint64_t ebb_block_alloc(ebb_gpu *g, uint64_t size_bytes, uint32_t stream) {
    ebb_gpu_op *op = ebb_gpu_op_current(g);
    ebb_gpu_op_open(g, op);
    if (size_bytes > g->total_bytes) {
        ebb_explain_system_failure(NULL, size_bytes);
        return 0;
    }
    if (g->recomputes && !op->number)
        ebb_recompute_before_alloc(&g->session.recompute, size_bytes);
    uint64_t planned = g->stats->allocations_on_plan;
    uint64_t address = ebb_stream_alloc(g, op, size_bytes, stream);
    if (address) {
        ebb_sync_note_reuse(&g->sync);
        ebb_gpu_block *block = add(g, address, size_bytes, stream, true);
        /* A library's workspace would have no slot in the plan. */
        block->declared =
            g->stats->allocations_on_plan > planned && ebb_runtime_is_on_plan(&g->session.runtime);
        if (op->number || stream != EBB_NONE)
            ebb_gpu_op_note_block(g, op, block);
        if (g->recomputes)
            ebb_capture_alloc(&g->session.recompute, &op->planned, (void *)(uintptr_t)address);
    } else {
        explain_failure(g, op, size_bytes);
    }
    ebb_gpu_op_note_stream(op, stream);
    if (stream != EBB_NONE)
        ebb_gpu_op_use_stream(g, op, stream);
    return address;
}

ebb_gpu_block *ebb_block_alloc_scratch(ebb_gpu *g, uint64_t size_bytes) {
    g->session.runtime.rebuilding = true;
    ebb_gpu_block *block = ebb_block_at(g, ebb_block_alloc(g, size_bytes, g->replay.stream));
    g->session.runtime.rebuilding = false;
    if (block)
        block->for_replays = block->declared = true;
    return block;
}

void ebb_block_add_external(ebb_gpu *g, uint64_t address, uint64_t size_bytes, uint32_t stream) {
    ebb_gpu_block *stale = ebb_gpu_find(g, address); /* a graph may have freed it unseen */
    if (stale)
        ebb_block_free(g, stale);
    ebb_gpu_op_open(g, ebb_gpu_op_current(g));
    ebb_gpu_op_note_stream(ebb_gpu_op_current(g), stream);
    add(g, address, size_bytes, stream, false);
}

static void release(ebb_gpu *g, const ebb_gpu_block *block) {
    ebb_sync_note_free(&g->sync, block->streams | g->unknown_use_streams);
    ebb_session_free(ebb_gpu_session(g), block->address);
}

static void remove_from(ebb_block_list *list, uint32_t number) {
    size_t i = list->count - 1;
    while (list->at[i] != number)
        i--;
    list->at[i] = list->at[--list->count];
}

void ebb_block_release(ebb_gpu *g, ebb_gpu_block *block) {
    uint32_t number = (uint32_t)(block - g->blocks.at);
    bool releasing = block->from_runtime && g->session.has_runtime;
    if (releasing && g->paging.overlaps && !ebb_runtime_is_on_plan(&g->session.runtime))
        ebb_seen_pages_note_free(g, block);
    if (block->captured)
        remove_from(&g->captured, number);
    if (block->kept)
        remove_from(&g->kept, number);
    ebb_escaped_remove(g, block);
    ebb_tables_note_free(block);
    if (releasing && g->sync.tracker.has_pending_deps)
        ebb_block_uses_note_free(g, block);
    if (releasing && g->captures.count)
        EBB_PUSH(g->deferred_frees, *block);
    else if (releasing)
        release(g, block);
    block->size_bytes = 0; /* so its stale entries in the index match no address */
    EBB_PUSH(g->unused, number);
}

void ebb_block_free(ebb_gpu *g, ebb_gpu_block *block) {
    if (!block->for_replays)
        ebb_session_record_free(ebb_gpu_session(g), block->address);
    if (g->recomputes &&
        ebb_recompute_keeps(&g->session.recompute, (void *)(uintptr_t)block->address)) {
        block->for_replays = true;
        ebb_escaped_remove(g, block);
    } else {
        ebb_block_release(g, block);
    }
}

void ebb_blocks_free_deferred(ebb_gpu *g) {
    EBB_EACH (block, g->deferred_frees)
        release(g, block);
    g->deferred_frees.count = 0;
}
