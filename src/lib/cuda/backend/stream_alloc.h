/* Stream-aware allocation: gets a block from the runtime in memory that its stream can reuse
 * without waiting for work that depends on the host. Call under the GPU's lock. */
#ifndef EBB_LIB_CUDA_BACKEND_STREAM_ALLOC_H
#define EBB_LIB_CUDA_BACKEND_STREAM_ALLOC_H

#include "lib/cuda/device/thread_state.h"

uint64_t ebb_stream_alloc_avoiding_busy(ebb_gpu *gpu, ebb_gpu_op *op, uint64_t size_bytes,
                                        uint32_t stream);

/* `stream` is an entry of gpu->sync, or EBB_NONE for any stream. Returns 0 if there is no room. */
static inline uint64_t ebb_stream_alloc(ebb_gpu *gpu, ebb_gpu_op *op, uint64_t size_bytes,
                                        uint32_t stream) {
    return gpu->sync.tracker.has_pending_deps
               ? ebb_stream_alloc_avoiding_busy(gpu, op, size_bytes, stream)
               : (uintptr_t)ebb_session_alloc(ebb_gpu_session(gpu), &op->planned, size_bytes);
}

#endif
