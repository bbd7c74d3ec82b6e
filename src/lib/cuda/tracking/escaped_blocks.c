#include "lib/cuda/tracking/escaped_blocks.h"

#include "lib/cuda/backend/overlapped_moves.h"
#include "lib/cuda/device/block_lookup.h"
#include "lib/cuda/entry_points.h"
#include "lib/cuda/tracking/ops.h"

/* Whether a scanned block must stay in the list of escaped blocks. It is not swapped, unless a
 * validated plan has shown that the scan finds all its uses. But the pager can evict it, which
 * unmaps it if host pages cannot be mapped. */
static bool tracks_scanned(const ebb_gpu *g) {
    return g->session.has_runtime && !g->host_pool.mappable && !ebb_gpu_trusts_scan(g);
}

void ebb_escape_block(ebb_gpu *g, ebb_gpu_block *block) {
    if (block->escaped_at || (block->scanned && !tracks_scanned(g)))
        return;
    EBB_PUSH(g->escaped, (uint32_t)(block - g->blocks.at));
    block->escaped_at = (uint32_t)g->escaped.count;
    g->has_escaped = true;
    ebb_overlapped_moves_settle_block(g, block);
}

void ebb_escaped_remove(ebb_gpu *g, ebb_gpu_block *block) {
    if (!block->escaped_at)
        return;
    uint32_t last = g->escaped.at[--g->escaped.count];
    g->escaped.at[block->escaped_at - 1] = last;
    g->blocks.at[last].escaped_at = block->escaped_at;
    block->escaped_at = 0;
    g->has_escaped = g->escaped.count > 0;
}

void ebb_escaped_note_scan(ebb_gpu *g, ebb_gpu_block *block) {
    if (!tracks_scanned(g))
        ebb_escaped_remove(g, block);
}

bool ebb_escape_address(uint64_t address) {
    ebb_gpu_block *block;
    ebb_gpu *g = ebb_gpu_lock_owner(address, &block);
    if (!g)
        return false;
    ebb_escape_block(g, block);
    ebb_gpu_unlock(g);
    return true;
}

void ebb_gpus_escape(const void *address) {
    if (ebb_cuda_is_active())
        ebb_escape_address((uintptr_t)address);
}

/* Escapes are recorded only here, so a job with no foreign launch pays nothing for them. Off plan,
 * an evicted block is still readable if host pages can be mapped, so it need not be fetched. */
void ebb_escaped_use(ebb_gpu *g, ebb_gpu_op *op, uint32_t stream) {
    bool may_be_invalid =
        g->session.has_runtime &&
        (!g->host_pool.mappable || (g->plan_swaps && ebb_runtime_is_on_plan(&g->session.runtime)));
    EBB_EACH (number, g->escaped) {
        ebb_gpu_block *block = &g->blocks.at[*number];
        block->streams |= ebb_stream_bit(stream);
        if (may_be_invalid)
            ebb_gpu_op_use(g, op, block);
        if (!block->escape_recorded)
            ebb_session_record_no_swap(&g->session, block->address, EBB_NO_SWAP_ESCAPED);
        block->escape_recorded = true;
    }
    if (g->escaped.count)
        ebb_session_record_foreign_launch(&g->session);
}
