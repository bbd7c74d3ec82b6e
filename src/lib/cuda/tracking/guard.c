#include "lib/cuda/tracking/guard.h"

#include "lib/cuda/backend/block_uses.h"
#include "lib/cuda/device/block_lookup.h"
#include "lib/cuda/streams/host_wait.h"
#include "lib/cuda/tracking/no_swap.h"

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

/* Work on another GPU that uses the block unseen gets no wait from us, so the host waits. */
ebb_gpu_block *ebb_gpu_expose(ebb_gpu *g, uint64_t address) {
    if (g->recomputes)
        ebb_gpu_guard(g, NULL, &(ebb_access){(const void *)(uintptr_t)address, EBB_READ_WRITE}, 1);
    ebb_gpu_block *block = ebb_gpu_find(g, address);
    if (block && block->replayed && !block->kept && g->peers && !g->captures.count)
        ebb_sync_try_drain(&g->sync);
    if (block)
        ebb_block_keep(g, block, EBB_NO_SWAP_EXPORTED);
    return block;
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
