/* How blockers reach streams other than by launches: through the program's events, and by the calls
 * that make a stream wait for the host or for another API. */
#ifndef EBB_LIB_CUDA_INTERPOSE_EVENT_HOOKS_H
#define EBB_LIB_CUDA_INTERPOSE_EVENT_HOOKS_H

#include "lib/cuda/streams/tracker.h"

/* The blockers that one of the program's events was recorded behind. */
typedef struct {
    CUevent event;
    ebb_host_deps behind;
} ebb_user_event;

/* A record, a wait or a host function. These never wait long for the GPU's lock: one that cannot
 * get it goes to the driver, and is left for the lock's next holder to note. */
typedef struct ebb_stream_call ebb_stream_call;
typedef struct ebb_gpu ebb_gpu;

/* Under the lock. It may add entries to the timeline. */
void ebb_gpu_apply_deferred_calls(ebb_gpu *gpu);

/* Call before queueing a host dependency on the stream. Opens its GPU if that has had no block yet,
 * so that the dependency is tracked. Takes the GPU's lock. */
void ebb_expect_host_dep(CUstream stream);

#endif
