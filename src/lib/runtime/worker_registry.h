/* The workers of a runtime, under a plan that has one for each thread. */
#ifndef EBB_LIB_RUNTIME_WORKER_REGISTRY_H
#define EBB_LIB_RUNTIME_WORKER_REGISTRY_H

#include "lib/runtime/runtime.h"

/* The kernel's number for the calling thread. */
int ebb_own_tid(void);

/* The calling thread's worker, which is made at its first call. */
ebb_worker *ebb_find_thread_worker(ebb_runtime *runtime);

static inline ebb_worker *ebb_own_worker(ebb_runtime *runtime) {
    return runtime->threaded ? ebb_find_thread_worker(runtime) : runtime->workers.at[0];
}

/* A worker names a byte. If that is in another's block, the block is nobody's from now on, and no
 * plan will move it. */
void ebb_workers_share_block(ebb_runtime *runtime, const ebb_worker *worker, uint64_t offset_bytes);

/* Has some worker give up its plan's frames: one whose thread has ended, else this one, else any.
 * False if none is on plan. */
bool ebb_workers_make_room(ebb_runtime *runtime, ebb_worker *worker);

#endif
