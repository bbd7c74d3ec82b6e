/* Waits in which the host blocks until GPU work has finished, as it must before remapping memory.
 * The caller holds the GPU's lock, so no new launch can begin. */
#ifndef EBB_LIB_CUDA_STREAMS_HOST_WAIT_H
#define EBB_LIB_CUDA_STREAMS_HOST_WAIT_H

#include "lib/cuda/streams/sync.h"
#include "lib/cuda/streams/use_times.h"

/* Waits for all work. */
void ebb_sync_drain(ebb_stream_sync *sync);

/* Waits for all work, except that it gives up on a host dependency after a short time. Returns
 * whether everything finished; if not, some streams are marked as blocked. */
bool ebb_sync_try_drain(ebb_stream_sync *sync);

/* After that: whether one of these uses is on a blocked stream, and has not finished. */
bool ebb_sync_is_blocked(const ebb_stream_sync *sync, const ebb_use_times *uses);

/* Waits until a blocked stream makes progress. Only the watchdog ends this. */
void ebb_sync_await_progress(ebb_stream_sync *sync);

/* Whether any of our copies is behind a host dependency, or was when the host last waited. */
bool ebb_sync_has_blocked_copies(const ebb_stream_sync *sync);

/* Waits for our own copies; and for one of them, in place of awaiting it. */
void ebb_sync_finish_copies(ebb_stream_sync *sync);
void ebb_sync_finish_copy(ebb_stream_sync *sync, ebb_copy_event copy_event);

/* Waits for the program's work up to a time, and on each stream up to its next fence. No host
 * dependency may be pending. */
void ebb_sync_finish_work(ebb_stream_sync *sync, uint64_t through);

/* Whether the waiter's waits will cover these uses; NULL means any waiter. If a host dependency is
 * in the way, the host gives it a short time to finish. */
bool ebb_sync_can_order_after(ebb_stream_sync *sync, const ebb_stream_state *waiter,
                              const ebb_use_times *uses);

/* Call before another context is destroyed, with its streams. */
void ebb_sync_drop_other_contexts(ebb_stream_sync *sync, bool draining);

#endif
