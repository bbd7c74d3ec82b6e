/* The state that synchronizing a GPU's streams needs: an entry for each of the program's streams,
 * our two copy streams, and when memory was last freed and reused. */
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
    uint64_t reused_at, drained_at;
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

/* A block has been freed, and these streams may still be using it. */
void ebb_sync_note_free(ebb_stream_sync *sync, ebb_stream_set streams);

/* Memory has a new user: a block has been allocated, or a copy has been awaited. */
static inline void ebb_sync_note_reuse(ebb_stream_sync *sync) {
    sync->reused_at = ++sync->tracker.clock;
}

static inline uint32_t ebb_sync_entry_of(const ebb_stream_sync *sync,
                                         const ebb_stream_state *stream) {
    return (uint32_t)(stream - sync->tracker.streams.at);
}

/* Replaces the event of the latest awaited copy, and keeps the old one for reuse. */
static inline void ebb_sync_set_awaited(ebb_stream_sync *sync, ebb_copy_stream *copy_stream,
                                        CUevent event) {
    if (copy_stream->awaited)
        EBB_PUSH(sync->spare_events, copy_stream->awaited);
    copy_stream->awaited = event;
}

/* Whether waiting for the stream's work at this time would give the waiter a host dependency. */
static inline bool ebb_sync_would_add_deps(const ebb_stream_sync *sync,
                                           const ebb_stream_state *waiter,
                                           const ebb_stream_state *stream, uint64_t at) {
    const ebb_host_deps *deps = ebb_tracker_deps_of_use(stream, at);
    return deps && !ebb_tracker_has_deps(&sync->tracker, waiter, deps);
}

#endif
