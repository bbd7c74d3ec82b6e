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

/* One of our two streams for copies. Its entry in the timeline is its way. */
typedef struct {
    CUstream stream;
    CUevent awaited; /* follows the latest copy that has been awaited; NULL if that has ended */
    uint64_t awaited_queued_at, awaited_at;
} ebb_copy_stream;

enum { EBB_COPY_STREAMS = 2, EBB_COPY_STREAM_BITS = (1 << EBB_COPY_STREAMS) - 1 };

/* The end of a copy. */
typedef struct {
    CUevent event; /* NULL if the host has waited for it */
    uint64_t queued_at;
    ebb_direction way;
} ebb_copy_event;

typedef struct {
    CUcontext context;
    ebb_stream_tracker tracker;
    EBB_VEC(CUevent) spare_events;
    ebb_copy_stream copy_streams[EBB_COPY_STREAMS];
    uint64_t reused_at;
} ebb_stream_sync;

bool ebb_sync_open_copy_streams(ebb_stream_sync *order); /* before any stream has an entry */
void ebb_sync_close(ebb_stream_sync *order);             /* after a drain */

/* The entry for a stream that may be about to get work. */
uint32_t ebb_sync_entry_for(ebb_stream_sync *order, ebb_stream_key key, bool guest);

static inline ebb_stream_state *ebb_sync_stream_at(const ebb_stream_sync *order, uint32_t entry) {
    return &order->tracker.streams.at[entry];
}

/* A guest's work is about to be queued, and has been. Its later work may be waiting for ours, as a
 * collective does. Unless `marking`, nothing is called that a capture forbids. */
void ebb_sync_peer_work_begin(ebb_stream_sync *order, ebb_stream_key key);
void ebb_sync_peer_work_end(ebb_stream_sync *order, ebb_stream_key key, bool marking);

/* Before a stream is destroyed; its work may go on. Unless `marking`, it calls nothing that a
 * capture forbids, and whoever must follow that work drains. */
void ebb_sync_stream_destroyed(ebb_stream_sync *order, CUstream handle, bool marking);

/* Before another context is destroyed, with its streams. */
void ebb_sync_drop_other_contexts(ebb_stream_sync *order, bool draining);

/* A block has been freed, and these streams may still be using it. */
void ebb_sync_note_free(ebb_stream_sync *order, ebb_stream_set streams);

/* A block has been allocated. */
static inline void ebb_sync_note_reuse(ebb_stream_sync *order) {
    order->reused_at = ++order->tracker.clock;
}

void ebb_sync_update_waits_now(ebb_stream_sync *order, ebb_stream_state *stream);

/* Before work is queued. For a per-thread stream, on its own thread. */
static inline void ebb_sync_update_waits(ebb_stream_sync *order, ebb_stream_state *stream) {
    if (stream->waits_updated_at < order->reused_at)
        ebb_sync_update_waits_now(order, stream);
}

/* Whether the stream stopped short of something when it last caught up. */
static inline bool ebb_sync_has_skipped_waits(const ebb_stream_state *stream) {
    return stream->skipped_copy_waits || stream->waits_complete_at < stream->waits_updated_at;
}

/* If so, it follows those of these uses that are on `streams`, whatever blockers they are behind.
 */
void ebb_sync_wait_for_uses(ebb_stream_sync *order, ebb_stream_state *stream,
                            const ebb_use_times *uses, ebb_stream_set streams);

/* Whether the waiter's waits will cover these uses; NULL is for any waiter. If a blocker is in the
 * way, the host gives it a short time to end. */
bool ebb_sync_can_order_after(ebb_stream_sync *order, const ebb_stream_state *waiter,
                              const ebb_use_times *uses);

/* A copy is queued on the lane's stream between the first two. It follows all the work that the
 * waiter can. Work that comes after the third comes after the copy. Our context is current for the
 * first two. */
void ebb_sync_begin_copy(ebb_stream_sync *order, ebb_direction way, const ebb_stream_state *waiter);
ebb_copy_event ebb_sync_end_copy(ebb_stream_sync *order, ebb_direction way);
void ebb_sync_await_copy(ebb_stream_sync *order, ebb_copy_event ticket);

/* The rest wait on the host, and the caller keeps new work from passing the gate. */

/* For all work. */
void ebb_sync_drain(ebb_stream_sync *order);

/* For all work but what is behind a blocker that does not end in a short time. Returns whether that
 * was all; if not, some streams are stuck. */
bool ebb_sync_try_drain(ebb_stream_sync *order);

/* After that, whether one of these uses is on a stuck stream, and has yet to end. */
bool ebb_sync_is_blocked(const ebb_stream_sync *order, const ebb_use_times *uses);

/* Until a stuck stream gets further, however long that takes. */
void ebb_sync_await_progress(ebb_stream_sync *order);

/* For our own copies. */
void ebb_sync_finish_copies(ebb_stream_sync *order);

#endif
