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
    CUevent due; /* follows the latest copy that has been awaited; NULL if that has ended */
    uint64_t due_queued_at, due_at;
} ebb_lane;

enum { EBB_LANES = 2, EBB_LANE_BITS = (1 << EBB_LANES) - 1 };

/* The end of a copy. */
typedef struct {
    CUevent event; /* NULL if the host has waited for it */
    uint64_t queued_at;
    ebb_way way;
} ebb_ticket;

typedef struct {
    CUcontext context;
    ebb_timeline line;
    EBB_VEC(CUevent) spare;
    ebb_lane lanes[EBB_LANES];
    uint64_t handover_at;
} ebb_order;

bool ebb_order_open_lanes(ebb_order *order); /* before any stream has an entry */
void ebb_order_close(ebb_order *order);      /* after a drain */

/* The entry for a stream that may be about to get work. */
uint32_t ebb_order_stream(ebb_order *order, ebb_stream_key key, bool guest);

static inline ebb_stream *ebb_order_at(const ebb_order *order, uint32_t entry) {
    return &order->line.streams.at[entry];
}

/* A guest's work is about to be queued, and has been. Its later work may be waiting for ours, as a
 * collective does. Unless `marking`, nothing is called that a capture forbids. */
void ebb_order_see_in(ebb_order *order, ebb_stream_key key);
void ebb_order_see_off(ebb_order *order, ebb_stream_key key, bool marking);

/* Before a stream is destroyed; its work may go on. Unless `marking`, it calls nothing that a
 * capture forbids, and whoever must follow that work drains. */
void ebb_order_retire(ebb_order *order, CUstream handle, bool marking);

/* Before another context is destroyed, with its streams. */
void ebb_order_forget_others(ebb_order *order, bool draining);

/* A block has been freed, and these streams may still be using it. */
void ebb_order_give(ebb_order *order, ebb_stream_set streams);

/* A block has been allocated. */
static inline void ebb_order_hand_over(ebb_order *order) {
    order->handover_at = ++order->line.clock;
}

void ebb_order_catch_up_now(ebb_order *order, ebb_stream *stream);

/* Before work is queued. For a per-thread stream, on its own thread. */
static inline void ebb_order_catch_up(ebb_order *order, ebb_stream *stream) {
    if (stream->caught_up_at < order->handover_at)
        ebb_order_catch_up_now(order, stream);
}

/* Whether the stream stopped short of something when it last caught up. */
static inline bool ebb_order_stopped_short(const ebb_stream *stream) {
    return stream->lagging || stream->followed_all_at < stream->caught_up_at;
}

/* If so, it follows those of these uses that are on `streams`, whatever blockers they are behind.
 */
void ebb_order_follow_uses(ebb_order *order, ebb_stream *stream, const ebb_uses *uses,
                           ebb_stream_set streams);

/* Whether the waiter's waits will cover these uses; NULL is for any waiter. If a blocker is in the
 * way, the host gives it a short time to end. */
bool ebb_order_can_follow(ebb_order *order, const ebb_stream *waiter, const ebb_uses *uses);

/* A copy is queued on the lane's stream between the first two. It follows all the work that the
 * waiter can. Work that comes after the third comes after the copy. Our context is current for the
 * first two. */
void ebb_order_begin_copy(ebb_order *order, ebb_way way, const ebb_stream *waiter);
ebb_ticket ebb_order_end_copy(ebb_order *order, ebb_way way);
void ebb_order_await(ebb_order *order, ebb_ticket ticket);

/* The rest wait on the host, and the caller keeps new work from passing the gate. */

/* For all work. */
void ebb_order_drain(ebb_order *order);

/* For all work but what is behind a blocker that does not end in a short time. Returns whether that
 * was all; if not, some streams are stuck. */
bool ebb_order_settle(ebb_order *order);

/* After that, whether one of these uses is on a stuck stream, and has yet to end. */
bool ebb_order_is_stuck(const ebb_order *order, const ebb_uses *uses);

/* Until a stuck stream gets further, however long that takes. */
void ebb_order_await_progress(ebb_order *order);

/* For our own copies. */
void ebb_order_finish_copies(ebb_order *order);

#endif
