/* Ordering on the GPU. Bytes pass from one block to the next, and to and from our copies, while
 * work that uses them is still queued; every wait that makes this safe is in order.c.
 *
 * A copy waits at once for whatever is queued. The program's streams wait lazily: each catches up
 * before its next work, with the streams that have given bytes up and the copies that are due.
 * With one stream, only the copies cost anything. If the driver refuses a wait, the host waits. */
#ifndef EBB_CUDA_ORDER_H
#define EBB_CUDA_ORDER_H

#include "base/link.h"
#include "base/memory.h"
#include "cuda/driver.h"

#include <stdatomic.h>

typedef struct {
    CUcontext context;
    CUstream handle; /* never NULL, but CU_STREAM_LEGACY */
    uint64_t thread; /* whose it is, if it is CU_STREAM_PER_THREAD; else 0 */
} ebb_stream_key;

typedef struct {
    ebb_stream_key key; /* all zeros when the entry is unused; no handle once it is destroyed */
    CUevent event;      /* made when first needed */
    uint64_t gave_at, caught_up_at, launched_at; /* by the clock */
    uint32_t number;
    uint32_t passing; /* a guest's calls that have passed the gate and not yet been seen off */
    bool busy;        /* it may have had work since the last drain */
    bool guest;       /* it is another GPU's, and only work that passed the gate used our blocks */
    bool marked;      /* the event follows the last of that work; later work is not waited for */
} ebb_stream;

typedef struct {
    CUstream stream;
    CUevent due; /* follows the latest copy that has been awaited; NULL if that has ended */
    uint64_t due_serial, due_at;
} ebb_lane;

/* The end of a copy. */
typedef struct {
    CUevent event; /* NULL if the host has waited for it */
    uint64_t serial;
    ebb_way way;
} ebb_ticket;

typedef uint64_t ebb_stream_set; /* a bit for each entry, shared beyond 64 */
#define EBB_ALL_STREAMS UINT64_MAX

typedef struct {
    CUcontext context;
    EBB_VEC(ebb_stream) streams;
    EBB_VEC(CUevent) spare;
    ebb_lane lanes[2];
    uint64_t clock, handover_at, serial;
    uint32_t numbered;
    atomic_uint launching; /* calls that have passed the gate and not yet queued their work */
} ebb_order;

bool ebb_order_open_lanes(ebb_order *order);
void ebb_order_close(ebb_order *order); /* after a drain */

/* The entry for a stream that is about to get work. */
uint32_t ebb_order_stream(ebb_order *order, ebb_stream_key key, bool guest);

/* A guest's work is about to be queued, and has been. Its later work may be waiting for ours, as a
 * collective does. Unless `marking`, nothing is called that a capture forbids. */
void ebb_order_see_in(ebb_order *order, ebb_stream_key key);
void ebb_order_see_off(ebb_order *order, ebb_stream_key key, bool marking);

static inline ebb_stream_set ebb_stream_bit(uint32_t entry) {
    return UINT64_C(1) << (entry % 64);
}

/* Before a stream is destroyed; its work may go on. Unless `marking`, it calls nothing that a
 * capture forbids, and whoever must follow that work drains. */
void ebb_order_retire(ebb_order *order, CUstream handle, bool marking);

/* Before another context is destroyed, with its streams. */
void ebb_order_forget_others(ebb_order *order, bool draining);

/* A block has been freed, and these streams may still be using it. */
void ebb_order_give(ebb_order *order, ebb_stream_set streams);

/* A block has been allocated. */
static inline void ebb_order_hand_over(ebb_order *order) {
    order->handover_at = ++order->clock;
}

void ebb_order_catch_up_now(ebb_order *order, ebb_stream *stream);

/* Before work is queued. For a per-thread stream, on its own thread. */
static inline void ebb_order_catch_up(ebb_order *order, uint32_t entry) {
    if (order->streams.at[entry].caught_up_at < order->handover_at)
        ebb_order_catch_up_now(order, &order->streams.at[entry]);
}

/* A copy is queued on the lane's stream between the first two. Work that comes after the third
 * comes after the copy. Our context is current for the first two. */
void ebb_order_begin_copy(ebb_order *order, ebb_way way);
ebb_ticket ebb_order_end_copy(ebb_order *order, ebb_way way);
void ebb_order_await(ebb_order *order, ebb_ticket ticket);

/* Waits on the host for all work. The caller keeps new work from passing the gate. */
void ebb_order_drain(ebb_order *order);

#endif
