/* A GPU's state for the replay that is running on it. There is one at a time. */
#ifndef EBB_LIB_CUDA_DEVICE_REPLAY_STATE_H
#define EBB_LIB_CUDA_DEVICE_REPLAY_STATE_H

#include "base/alloc.h"
#include "lib/cuda/driver/driver.h"

typedef struct ebb_gpu_thread ebb_gpu_thread;

typedef struct {
    uint64_t address, copy, size_bytes;
} ebb_saved_workspace;

typedef struct {
    uint32_t stream; /* an entry of gpu->sync */

    /* What the thread was doing. */
    ebb_gpu_thread *interrupted;
    ebb_context_guard context;
    bool in_collective, collective_declares_buffers;
    EBB_VEC(ebb_saved_workspace) workspaces;

    EBB_VEC(void *) spent_pinned; /* originals that earlier replays' copies may still be using */
} ebb_gpu_replay;

#endif
