/* What is known about a launch before any lock is taken, and which of the blocks in its arguments
 * it really uses. */
#ifndef EBB_LIB_CUDA_LAUNCH_LAUNCH_INFO_H
#define EBB_LIB_CUDA_LAUNCH_LAUNCH_INFO_H

#include "lib/cuda/launch/launch.h"
#include "lib/cuda/tracking/ops.h"
#include "lib/cuda/tracking/peer_access.h"

#define EBB_UNKNOWN_USE_MISMATCH "a launch's arguments could not be read"

typedef struct {
    ebb_gpu_thread *thread;
    const ebb_kernel_info *kernel;
    const char *name;
    bool operands_declared; /* by a framework's op */
    bool foreign;           /* it runs code that no op covers, which may use any escaped block */
    bool uses_known;        /* it can use only its hits and the escaped blocks */
    bool stale_slots; /* a word in a struct does not count for a block that other ops declare */
    bool stale_words; /* nor for any other block */
} ebb_launch_info;

static inline bool ebb_hit_is_stale(const ebb_launch_info *info, const ebb_block_hit *hit) {
    return !hit->is_direct_arg &&
           (info->stale_words ||
            (info->stale_slots && hit->block->declared && !hit->block->workspace));
}

static inline bool ebb_launch_is_peer_of(const ebb_gpu_launch *launch, const ebb_gpu *g) {
    return launch->context && g->device != launch->device;
}

/* A kernel can use another GPU's memory only with peer access. */
static inline bool ebb_launch_can_access(const ebb_gpu_launch *launch, const ebb_gpu *g) {
    return launch->kind != EBB_LAUNCH_KERNEL || ebb_peers_allow(g, launch->device);
}

/* Opens the framework's op on the launch's GPU or, outside any, an op of the launch's own. */
static inline void ebb_launch_open_op(ebb_gpu *g, ebb_gpu_launch *launch,
                                      const ebb_launch_info *info) {
    ebb_gpu_op *op = &info->thread->ops[g->device];
    if (op->number)
        return;
    if (info->thread->depth) {
        ebb_gpu_op_open(g, op);
        return;
    }
    launch->own_ops |= ebb_gpu_bit(g->device);
    ebb_gpu_op_open_as(g, op, info->name,
                       info->kernel ? info->kernel->name_hash
                                    : ebb_hash_text(info->name, EBB_NAME_BYTES));
}

/* For a block of another GPU than the launch's. */
static inline bool ebb_hit_is_peer_use(const ebb_gpu *g, const ebb_launch_info *info,
                                       const ebb_block_hit *hit) {
    const ebb_gpu_block *block = hit->block;
    uint64_t op = info->thread->ops[g->device].number;
    return !ebb_hit_is_stale(info, hit) || block->kept || block->peer_accessed ||
           (op && block->last_op == op);
}

#endif
