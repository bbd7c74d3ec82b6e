#include "lib/cuda/tracking/guard.h"

#include "lib/cuda/backend/block_uses.h"
#include "lib/cuda/device/block_lookup.h"

/* The open op may have used the block before, and must check its waits again. */
static void note_write(ebb_gpu *g, const ebb_gpu_block *block) {
    if (!block || !block->replayed)
        return;
    ebb_block_uses_note_write(g, block);
    ebb_gpu_op_current(g)->noted_count = 0;
}

void ebb_gpu_guard(ebb_gpu *g, const ebb_open_op *op, const ebb_access *accesses, size_t count) {
    ebb_recompute_guard(&g->session.recompute, op, accesses, count);
    for (size_t i = 0; g->sync.tracker.has_pending_deps && i < count; i++)
        if (accesses[i].mode & EBB_WRITE)
            note_write(g, ebb_gpu_find(g, (uintptr_t)accesses[i].address));
}

ebb_gpu_block *ebb_gpu_guard_exposure(ebb_gpu *g, uint64_t address) {
    if (g->recomputes)
        ebb_gpu_guard(g, NULL, &(ebb_access){(const void *)(uintptr_t)address, EBB_READ_WRITE}, 1);
    return ebb_gpu_find(g, address);
}

void ebb_gpu_guard_all(ebb_gpu *g, const char *reason) {
    if (!g->recomputes)
        return;
    ebb_recompute_settle(&g->session.recompute, reason);
    EBB_EACH (block, g->blocks)
        note_write(g, block->size_bytes ? block : NULL);
}

void ebb_gpu_guard_stream(ebb_gpu *g, CUstream handle) {
    bool needed = false;
    EBB_EACH (op, g->session.recompute.lineage.ops)
        needed |=
            op->recipe.replay && ebb_sync_stream_at(&g->sync, op->stream)->key.handle == handle;
    if (needed)
        ebb_recompute_settle(&g->session.recompute, "a stream that a replay needed was destroyed");
}

void ebb_gpus_guard_value_wait(void) {
    ebb_the_cuda.waits_for_values = true;
    EBB_EACH_GPU (g, ebb_the_cuda.recomputing) {
        ebb_gpu_lock(g);
        if (g->recomputes)
            ebb_recompute_settle(&g->session.recompute, "a stream waited for a value in memory");
        ebb_gpu_unlock(g);
    }
}
