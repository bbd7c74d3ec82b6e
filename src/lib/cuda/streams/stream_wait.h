/* The cuStreamWaitEvent calls that make it safe to reuse memory, and to copy it, while work that
 * uses it is still queued.
 *
 * Our copies wait at once for whatever is queued. The program's streams wait lazily, before their
 * next work: for the streams that have freed blocks, and for the copies that have been awaited.
 * With one stream, only the copies cost anything. If the driver rejects a wait, the host waits
 * instead.
 *
 * A wait is skipped if it would give the waiter a new host dependency (queued work that needs the
 * host to act), since that could deadlock. Memory that such work uses must not be moved or
 * reused. */
#ifndef EBB_LIB_CUDA_STREAMS_STREAM_WAIT_H
#define EBB_LIB_CUDA_STREAMS_STREAM_WAIT_H

#include "lib/cuda/streams/sync.h"
#include "lib/cuda/streams/use_times.h"

void ebb_sync_update_waits_now(ebb_stream_sync *sync, ebb_stream_state *stream);

/* Makes the stream wait for the frees and awaited copies since its last update. Call before work is
 * queued; for a per-thread stream, on its own thread. */
static inline void ebb_sync_update_waits(ebb_stream_sync *sync, ebb_stream_state *stream) {
    if (stream->waits_updated_at < sync->reused_at)
        ebb_sync_update_waits_now(sync, stream);
}

/* Whether the last update skipped a wait, to avoid a host dependency. */
static inline bool ebb_sync_has_skipped_waits(const ebb_stream_state *stream) {
    return stream->skipped_copy_waits || stream->waits_complete_at < stream->waits_updated_at;
}

/* If so, this makes the stream wait for those of these uses that are on `streams`, even if it gains
 * host dependencies. */
void ebb_sync_wait_for_uses(ebb_stream_sync *sync, ebb_stream_state *stream,
                            const ebb_use_times *uses, ebb_stream_set streams);

/* Queue a copy on the copy stream between the first two, with our context current. It runs after
 * all the work that `waiter` can wait for. Work queued after the third runs after the copy. */
void ebb_sync_begin_copy(ebb_stream_sync *sync, ebb_direction direction,
                         const ebb_stream_state *waiter);

ebb_copy_event ebb_sync_end_copy(ebb_stream_sync *sync, ebb_direction direction);

void ebb_sync_await_copy(ebb_stream_sync *sync, ebb_copy_event copy_event);

#endif
