/* A thread's current op on a GPU: a framework's operator, or a single launch. A framework's op is
 * opened on a GPU only when it first uses a block or queues work there, so ops on the host or on
 * other GPUs leave no trace. Call under the GPU's lock. */
#ifndef EBB_LIB_CUDA_TRACKING_OPS_H
#define EBB_LIB_CUDA_TRACKING_OPS_H

#include "lib/cuda/device/thread_state.h"

/* The calling thread has used this GPU, so its next ebb_step ends a step here. */
static inline void ebb_gpu_note_activity(ebb_gpu *g) {
    ebb_gpu_thread_get()->used_gpus |= ebb_gpu_bit(g->device);
    atomic_store_explicit(&g->active_since_step, true, memory_order_relaxed);
}

/* Opens the framework's op, if one has begun and is not yet open on this GPU. If gpu->recomputes,
 * the plan's drops and replays come first, and these let go of the lock meanwhile. */
void ebb_gpu_op_open(ebb_gpu *gpu, ebb_gpu_op *op);
void ebb_gpu_op_open_as(ebb_gpu *gpu, ebb_gpu_op *op, const char *name, uint64_t name_hash);
void ebb_gpu_op_close(ebb_gpu *gpu, ebb_gpu_op *op);

/* The op works on this entry of gpu->sync. Unlike ebb_gpu_op_use_stream, it is for recordings
 * too. */
static inline void ebb_gpu_op_note_stream(ebb_gpu_op *op, uint32_t entry) {
    if (op->sole_stream != entry + 1)
        op->sole_stream = op->sole_stream ? EBB_NONE : entry + 1;
}

/* From now on, the op's work may use this block of the runtime's. */
static inline void ebb_gpu_op_note_block(ebb_gpu *gpu, ebb_gpu_op *op, const ebb_gpu_block *block) {
    EBB_PUSH(op->used, (uint32_t)(block - gpu->blocks.at));
}

/* The open op uses a block. Call ebb_gpu_op_make_resident before any work is queued. */
static inline void ebb_gpu_op_use(ebb_gpu *gpu, ebb_gpu_op *op, ebb_gpu_block *block) {
    if (block->from_runtime && block->last_op != op->number) {
        EBB_PUSH(gpu->to_fetch, ebb_gpu_extent(gpu, block));
        ebb_gpu_op_note_block(gpu, op, block);
    }
    block->last_op = op->number;
}

/* Call before each launch if any page is evicted. Blocks that the op used earlier may have been
 * evicted since, by its own allocations or another thread's. If eviction unmaps, any launch may
 * also need the kept blocks. */
void ebb_gpu_op_use_again(ebb_gpu *gpu, const ebb_gpu_op *op);

/* Fetches the blocks listed by the calls above, so that their addresses are valid. */
void ebb_gpu_op_make_resident(ebb_gpu *gpu, ebb_gpu_op *op);

/* The op may queue work on the stream from now on. Adds the waits that this work needs. */
void ebb_gpu_op_use_stream(ebb_gpu *gpu, ebb_gpu_op *op, uint32_t entry);

/* The same for work that is in no op, and uses one resident block. */
void ebb_block_use_outside_op(ebb_gpu *gpu, const ebb_gpu_block *block, uint32_t entry);

/* The counter of launches on the op's latest stream that are prepared but not yet queued. It may be
 * used without the lock. */
static inline atomic_uint *ebb_gpu_op_launches_in_progress(ebb_gpu *gpu) {
    return &gpu->sync.tracker
                .launches_in_progress[ebb_gpu_op_current(gpu)->stream % EBB_STREAM_BITS];
}

/* Call after closing an op, with no lock held. */
static inline void ebb_gpu_poll_autoplan(ebb_gpu *gpu) {
    if (gpu->autoplan_due && atomic_exchange(&gpu->autoplan_due, false))
        ebb_session_poll_autoplan(ebb_gpu_session(gpu), false);
}

#endif
