/* A thread's op on a GPU: a framework's, or one launch. A framework's op is begun early and
 * opened on a GPU only when it first meets a block or queues work there, so that those of the host
 * and of other GPUs leave no mark. All is under the lock. */
#ifndef EBB_LIB_CUDA_TRACKING_OPS_H
#define EBB_LIB_CUDA_TRACKING_OPS_H

#include "lib/cuda/device/thread_state.h"
#include "lib/cuda/launch/launch_hook.h"

/* The calling thread is working on this GPU, for the purpose of its next mark. */
void ebb_gpu_note_activity(ebb_gpu *gpu);

/* Opens a framework's op, if one is begun and not yet open. */
void ebb_gpu_op_open(ebb_gpu *gpu, ebb_gpu_op *op);
void ebb_gpu_op_open_as(ebb_gpu *gpu, ebb_gpu_op *op, const char *name, uint64_t name_hash);
void ebb_gpu_op_close(ebb_gpu *gpu, ebb_gpu_op *op);

/* The op's work from now on may use a block that the runtime served. */
static inline void ebb_gpu_op_note_block(ebb_gpu *gpu, ebb_gpu_op *op, const ebb_gpu_block *block) {
    EBB_PUSH(op->used, (uint32_t)(block - gpu->blocks.at));
}

/* The open op uses a block. Follow with ebb_gpu_op_make_resident, before any work is queued. */
static inline void ebb_gpu_op_use(ebb_gpu *gpu, ebb_gpu_op *op, ebb_gpu_block *block) {
    if (block->from_runtime && block->last_op != op->number) {
        EBB_PUSH(gpu->to_fetch, ebb_gpu_extent(gpu, block));
        ebb_gpu_op_note_block(gpu, op, block);
    }
    block->last_op = op->number;
}

/* Before a launch, likewise: what the op used earlier may have been evicted since, by its own
 * allocations or another thread's. Where that unmaps, any launch may also need the kept blocks. */
void ebb_gpu_op_use_again(ebb_gpu *gpu, const ebb_gpu_op *op);

/* The gate: afterwards the addresses of those blocks lead to their bytes. */
void ebb_gpu_op_make_resident(ebb_gpu *gpu, ebb_gpu_op *op);

/* Before the next, for a call that has passed the gate: notes whether it is a blocker. It is
 * `vouched` if it is known to use only its op's blocks. */
void ebb_gpu_op_note_launch(ebb_gpu *gpu, const ebb_gpu_launch *work, bool vouched, uint32_t entry);

/* Work may be queued on the stream from now on. */
void ebb_gpu_op_use_stream(ebb_gpu *gpu, ebb_gpu_op *op, uint32_t entry);

/* Counts the calls on the op's latest stream that have passed the gate and queued nothing yet. It
 * may be used without the lock. */
static inline atomic_uint *ebb_gpu_op_launches_in_progress(ebb_gpu *gpu) {
    return &gpu->sync.tracker
                .launches_in_progress[ebb_gpu_op_current(gpu)->stream % EBB_STREAM_BITS];
}

/* A kernel on the stream uses the block. */
void ebb_block_note_kernel_stream(ebb_gpu *gpu, ebb_gpu_block *block, uint32_t stream);

#endif
