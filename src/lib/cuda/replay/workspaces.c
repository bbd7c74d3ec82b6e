#include "lib/cuda/replay/workspaces.h"

#include "lib/cuda/device/block_lookup.h"
#include "lib/cuda/tracking/blocks.h"
#include "lib/cuda/tracking/ops.h"

/* Both blocks must be the replay's already. */
static void copy(ebb_gpu *g, uint64_t to, uint64_t from, uint64_t size_bytes) {
    ebb_gpu_op *op = ebb_gpu_op_current(g);
    ebb_gpu_op_use_again(g, op);
    ebb_gpu_op_make_resident(g, op);
    ebb_gpu_op_use_stream(g, op, g->replay.stream);
    ebb_context_guard guard = ebb_driver_enter(g->sync.context);
    if (!EBB_CU(cuMemcpyAsync, to, from, size_bytes,
                ebb_sync_stream_at(&g->sync, g->replay.stream)->key.handle))
        ebb_driver_abort("copy a library's workspace around a replay");
    ebb_driver_leave(guard);
}

void ebb_workspaces_save(ebb_gpu *g, uint64_t address) {
    ebb_gpu_op *op = ebb_gpu_op_current(g);
    ebb_gpu_block *block = ebb_gpu_find(g, address);
    if (g->replay.context.caller != EBB_CALLER_PROGRAM || ebb_op_is_matched(&op->planned) ||
        !block || !block->workspace || block->allocated_on != g->replay.stream ||
        block->last_op == op->number)
        return;
    ebb_saved_workspace saved = {block->address, .size_bytes = block->size_bytes};
    block->streams |= ebb_stream_bit(g->replay.stream);
    ebb_gpu_op_use(g, op, block);
    ebb_gpu_op_make_resident(g, op);
    const ebb_gpu_block *scratch = ebb_block_alloc_scratch(g, saved.size_bytes);
    if (!scratch) {
        ebb_driver_abort("copy a library's workspace around a replay");
        return;
    }
    saved.copy = scratch->address;
    copy(g, saved.copy, saved.address, saved.size_bytes);
    EBB_PUSH(g->replay.workspaces, saved);
}

void ebb_workspaces_restore(ebb_gpu *g) {
    EBB_EACH (saved, g->replay.workspaces) {
        copy(g, saved->address, saved->copy, saved->size_bytes);
        ebb_block_release(g, ebb_block_at(g, saved->copy));
    }
    g->replay.workspaces.count = 0;
}
