/* Ordering on the GPU. Bytes pass from one block to the next, and to and from our copies, while
 * work that uses them is still queued; every wait that makes this safe is in order.c.
 *
 * A copy waits at once for whatever is queued. The program's streams wait lazily: each catches up
 * before its next work, with the streams that have given bytes up and the copies that are due.
 * With one stream, only the copies cost anything. If the driver refuses a wait, the host waits.
 *
 * Those waits stop short of any blocker that the waiter is not behind already. Bytes that are used
 * beyond that point must be left where they are, which is the job of pending.h. */
#ifndef EBB_LIB_CUDA_STREAMS_SYNC_H
#define EBB_LIB_CUDA_STREAMS_SYNC_H

#include "base/link_speed.h"
#include "lib/cuda/streams/tracker.h"

/* One of our two copy streams. Its entry in the tracker is its direction. */
typedef struct {
    CUstream stream;
    CUevent awaited; /* after the latest awaited copy; NULL if that has finished */
    uint64_t awaited_queued_at, awaited_at;
} ebb_copy_stream;

enum { EBB_COPY_STREAMS = 2, EBB_COPY_STREAM_BITS = (1 << EBB_COPY_STREAMS) - 1 };

/* The completion of one of our copies. */
typedef struct {
    CUevent event; /* NULL if the host has waited for it */
    uint64_t queued_at;
    ebb_direction direction;
} ebb_copy_event;

typedef struct {
    CUcontext context;
    ebb_stream_tracker tracker;
    EBB_VEC(CUevent) spare_events;
    ebb_copy_stream copy_streams[EBB_COPY_STREAMS];
    uint64_t reused_at;
} ebb_stream_sync;

bool ebb_sync_open_copy_streams(ebb_stream_sync *sync); /* before any stream has an entry */
void ebb_sync_close(ebb_stream_sync *sync);             /* after a drain */

/* The entry for a stream that may be about to get work. It is added if necessary. */
uint32_t ebb_sync_entry_for(ebb_stream_sync *sync, ebb_stream_key key, bool is_peer);

static inline ebb_stream_state *ebb_sync_stream_at(const ebb_stream_sync *sync, uint32_t entry) {
    return &sync->tracker.streams.at[entry];
}

/* Call before and after a peer GPU's work is queued. That stream's later work may wait for ours, as
 * a collective does. Without `may_fence`, no call is made that a graph capture forbids. */
void ebb_sync_peer_work_begin(ebb_stream_sync *sync, ebb_stream_key key);
void ebb_sync_peer_work_end(ebb_stream_sync *sync, ebb_stream_key key, bool may_fence);

/* Call before a stream is destroyed; its work may continue. Without `may_fence`, no call is made
 * that a graph capture forbids, and whoever must wait for that work drains the GPU instead. */
void ebb_sync_stream_destroyed(ebb_stream_sync *sync, CUstream handle, bool may_fence);

/* Call before another context is destroyed, with its streams. */
void ebb_sync_drop_other_contexts(ebb_stream_sync *sync, bool draining);

/* A block has been freed, and these streams may still be using it. */
void ebb_sync_note_free(ebb_stream_sync *sync, ebb_stream_set streams);

/* Memory has a new user: a block has been allocated, or a copy has been awaited. */
static inline void ebb_sync_note_reuse(ebb_stream_sync *sync) {
    sync->reused_at = ++sync->tracker.clock;
}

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

/* Whether the waiter's waits will cover these uses; NULL means any waiter. If a host dependency is
 * in the way, the host gives it a short time to finish. */
bool ebb_sync_can_order_after(ebb_stream_sync *sync, const ebb_stream_state *waiter,
                              const ebb_use_times *uses);

/* Queue a copy on the copy stream between the first two, with our context current. It runs after
 * all the work that `waiter` can wait for. Work queued after the third runs after the copy. */
void ebb_sync_begin_copy(ebb_stream_sync *sync, ebb_direction direction,
                         const ebb_stream_state *waiter);
ebb_copy_event ebb_sync_end_copy(ebb_stream_sync *sync, ebb_direction direction);
void ebb_sync_await_copy(ebb_stream_sync *sync, ebb_copy_event copy_event);

/* Waits for all work. */
void ebb_sync_drain(ebb_stream_sync *sync);

/* Waits for all work, except that it gives up on a host dependency after a short time. Returns
 * whether everything finished; if not, some streams are marked as blocked. */
bool ebb_sync_try_drain(ebb_stream_sync *sync);

/* After that: whether one of these uses is on a blocked stream, and has not finished. */
bool ebb_sync_is_blocked(const ebb_stream_sync *sync, const ebb_use_times *uses);

/* Waits until a blocked stream makes progress, with no timeout. */
void ebb_sync_await_progress(ebb_stream_sync *sync);

/* Waits for our own copies. */
void ebb_sync_finish_copies(ebb_stream_sync *sync);

#endif
