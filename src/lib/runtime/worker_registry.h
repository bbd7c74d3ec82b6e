/* Finds and manages a runtime's workers when the plan has one for each training thread. */
#ifndef EBB_LIB_RUNTIME_WORKER_REGISTRY_H
#define EBB_LIB_RUNTIME_WORKER_REGISTRY_H

#include "lib/runtime/runtime.h"

/* The calling thread's id, as from gettid. */
int ebb_own_tid(void);

/* The calling thread's worker, created on first use. */
ebb_worker *ebb_find_thread_worker(ebb_runtime *runtime);

static inline ebb_worker *ebb_own_worker(ebb_runtime *runtime) {
    return runtime->threaded ? ebb_find_thread_worker(runtime) : runtime->workers.at[0];
}

/* Call when a worker accesses an offset. If that is in another worker's block, the block becomes
 * shared, and no plan will move it. */
void ebb_workers_share_block(ebb_runtime *runtime, const ebb_worker *worker, uint64_t offset_bytes);

/* Detaches one worker from its plan to free frames: one whose thread has exited, else this one,
 * else any. False if none is on plan. */
bool ebb_workers_make_room(ebb_runtime *runtime, ebb_worker *worker);

#endif
