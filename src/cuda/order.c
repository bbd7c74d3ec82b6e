#include "cuda/order.h"

#include <sched.h>

bool ebb_order_open_lanes(ebb_order *o) {
    return EBB_CU(cuStreamCreate, &o->lanes[EBB_OUT].stream, CU_STREAM_NON_BLOCKING) &&
           EBB_CU(cuStreamCreate, &o->lanes[EBB_IN].stream, CU_STREAM_NON_BLOCKING);
}

static void forget(ebb_stream *stream) {
    if (stream->event)
        ebb_cu.cuEventDestroy(stream->event);
    *stream = (ebb_stream){0};
}

static void set_due(ebb_order *o, ebb_lane *lane, CUevent event) {
    if (lane->due)
        EBB_PUSH(o->spare, lane->due);
    lane->due = event;
}

void ebb_order_close(ebb_order *o) {
    EBB_EACH (stream, o->streams)
        forget(stream);
    for (int way = EBB_OUT; way <= EBB_IN; way++) {
        set_due(o, &o->lanes[way], NULL);
        if (o->lanes[way].stream)
            ebb_cu.cuStreamDestroy(o->lanes[way].stream);
        o->lanes[way].stream = NULL;
    }
    while (o->spare.count)
        ebb_cu.cuEventDestroy(o->spare.at[--o->spare.count]);
}

static bool is(const ebb_stream *stream, ebb_stream_key key) {
    return stream->key.handle == key.handle && stream->key.context == key.context &&
           stream->key.thread == key.thread;
}

static uint32_t add_stream(ebb_order *o, ebb_stream_key key, bool guest) {
    uint32_t entry = 0;
    while (entry < o->streams.count && o->streams.at[entry].key.context)
        entry++;
    if (entry == o->streams.count)
        EBB_PUSH(o->streams, {0});
    o->streams.at[entry] = (ebb_stream){key, .number = o->numbered++, .busy = true, .guest = guest};
    return entry;
}

uint32_t ebb_order_stream(ebb_order *o, ebb_stream_key key, bool guest) {
    for (uint32_t entry = 0; entry < o->streams.count; entry++)
        if (is(&o->streams.at[entry], key)) {
            o->streams.at[entry].busy = true;
            o->streams.at[entry].guest &= guest;
            o->streams.at[entry].marked = false;
            return entry;
        }
    return add_stream(o, key, guest);
}

static void synchronize(CUcontext context) {
    ebb_visit visit = ebb_driver_enter(context);
    if (!EBB_CU(cuCtxSynchronize, ))
        ebb_driver_give_up("wait for the GPU");
    ebb_driver_leave(visit);
}

void ebb_order_drain(ebb_order *o) {
    while (atomic_load(&o->launching))
        sched_yield();
    synchronize(o->context);
    EBB_EACH (stream, o->streams) {
        bool foreign = stream->busy && stream->key.context != o->context;
        if (foreign && !(stream->marked && EBB_CU(cuEventSynchronize, stream->event)))
            synchronize(stream->key.context);
        stream->busy = false;
    }
    for (int way = EBB_OUT; way <= EBB_IN; way++)
        set_due(o, &o->lanes[way], NULL);
}

/* Another thread's own stream cannot be named, but the legacy stream follows it. */
static bool mark_end(ebb_stream *stream) {
    if (!stream->key.handle || stream->marked)
        return stream->event;
    ebb_visit visit = ebb_driver_enter(stream->key.context);
    if (!stream->event && !EBB_CU(cuEventCreate, &stream->event, CU_EVENT_DISABLE_TIMING))
        stream->event = NULL;
    bool marked =
        stream->event && EBB_CU(cuEventRecord, stream->event,
                                stream->key.thread ? CU_STREAM_LEGACY : stream->key.handle);
    ebb_driver_leave(visit);
    return marked;
}

void ebb_order_see_in(ebb_order *o, ebb_stream_key key) {
    uint32_t entry = ebb_order_stream(o, key, true);
    o->streams.at[entry].passing++;
}

/* Another thread's call on the same stream could land behind the mark, so the last one makes it. */
void ebb_order_see_off(ebb_order *o, ebb_stream_key key, bool marking) {
    uint32_t entry = ebb_order_stream(o, key, true);
    ebb_stream *stream = &o->streams.at[entry];
    stream->passing -= stream->passing > 0;
    stream->marked = marking && stream->guest && !stream->passing && mark_end(stream);
}

static void wait_for_event(ebb_order *o, CUstream waiter, CUevent event) {
    if (event && !EBB_CU(cuStreamWaitEvent, waiter, event, 0))
        ebb_order_drain(o);
}

static void wait_for_stream(ebb_order *o, CUstream waiter, ebb_stream *stream) {
    if (!stream->busy)
        return;
    if (mark_end(stream))
        wait_for_event(o, waiter, stream->event);
    else
        ebb_order_drain(o);
}

static bool has_ended(const ebb_stream *retired, bool asking) {
    return !retired->busy ||
           (asking && retired->event && ebb_cu.cuEventQuery(retired->event) == CUDA_SUCCESS);
}

void ebb_order_retire(ebb_order *o, CUstream handle, bool marking) {
    EBB_EACH (stream, o->streams) {
        if (stream->key.handle == handle) {
            if (!(marking && mark_end(stream)) && stream->event) {
                ebb_cu.cuEventDestroy(stream->event);
                stream->event = NULL;
                stream->marked = false;
            }
            stream->key.handle = NULL;
        }
        bool recording_only = !o->lanes[EBB_OUT].stream;
        if (!stream->key.handle && (recording_only || has_ended(stream, marking)))
            forget(stream);
    }
}

void ebb_order_forget_others(ebb_order *o, bool draining) {
    if (draining)
        ebb_order_drain(o);
    EBB_EACH (stream, o->streams)
        if (stream->key.context != o->context)
            forget(stream);
}

void ebb_order_give(ebb_order *o, ebb_stream_set streams) {
    o->clock++;
    for (uint32_t entry = 0; entry < o->streams.count; entry++) {
        ebb_stream *stream = &o->streams.at[entry];
        if (!(streams & ebb_stream_bit(entry)))
            continue;
        stream->gave_at = o->clock;
        stream->busy |= stream->key.handle != NULL; /* an op's work need not pass the gate */
    }
}

void ebb_order_catch_up_now(ebb_order *o, ebb_stream *stream) {
    uint64_t since = stream->caught_up_at;
    bool behind = o->lanes[EBB_OUT].due_at > since || o->lanes[EBB_IN].due_at > since;
    EBB_EACH (other, o->streams)
        behind |= other != stream && other->gave_at > since;
    stream->caught_up_at = o->clock;
    if (!behind)
        return;
    ebb_visit visit = ebb_driver_enter(stream->key.context);
    EBB_EACH (other, o->streams)
        if (other != stream && other->gave_at > since)
            wait_for_stream(o, stream->key.handle, other);
    if (o->lanes[EBB_OUT].due_at > since)
        wait_for_event(o, stream->key.handle, o->lanes[EBB_OUT].due);
    if (o->lanes[EBB_IN].due_at > since)
        wait_for_event(o, stream->key.handle, o->lanes[EBB_IN].due);
    stream->busy = true; /* even after a drain */
    ebb_driver_leave(visit);
}

/* A copy in follows the copies out of its own bytes and of those that it overwrites. A copy out
 * follows the copies in whose host pages it takes over. */
void ebb_order_begin_copy(ebb_order *o, ebb_way way) {
    EBB_EACH (stream, o->streams)
        wait_for_stream(o, o->lanes[way].stream, stream);
    wait_for_event(o, o->lanes[way].stream, o->lanes[!way].due);
}

ebb_ticket ebb_order_end_copy(ebb_order *o, ebb_way way) {
    ebb_ticket ticket = {NULL, ++o->serial, way};
    if (o->spare.count)
        ticket.event = o->spare.at[--o->spare.count];
    else if (!EBB_CU(cuEventCreate, &ticket.event, CU_EVENT_DISABLE_TIMING))
        ticket.event = NULL;
    if (ticket.event && !EBB_CU(cuEventRecord, ticket.event, o->lanes[way].stream)) {
        EBB_PUSH(o->spare, ticket.event);
        ticket.event = NULL;
    }
    if (!ticket.event)
        ebb_order_drain(o);
    return ticket;
}

/* A lane is first in, first out, so its latest awaited copy stands for all before it. */
void ebb_order_await(ebb_order *o, ebb_ticket ticket) {
    ebb_lane *lane = &o->lanes[ticket.way];
    if (ticket.serial > lane->due_serial) {
        set_due(o, lane, ticket.event);
        lane->due_serial = ticket.serial;
        ebb_order_hand_over(o);
        lane->due_at = o->clock;
    } else if (ticket.event) {
        EBB_PUSH(o->spare, ticket.event);
    }
}
