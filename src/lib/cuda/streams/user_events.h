/* Tracks the program's own event records, event waits and host functions. They carry host
 * dependencies (queued work that needs the host to act) from one stream to another. */
#ifndef EBB_LIB_CUDA_STREAMS_USER_EVENTS_H
#define EBB_LIB_CUDA_STREAMS_USER_EVENTS_H

#include "lib/cuda/streams/sync.h"

typedef struct {
    CUevent event;
    ebb_host_deps deps; /* of its stream, when it was recorded */
} ebb_user_event;

typedef struct ebb_stream_call {
    struct ebb_stream_call *next;
    bool is_record; /* otherwise the stream waits */
    ebb_stream_key key;
    CUevent event; /* NULL for a wait for the host or for another API */
} ebb_stream_call;

typedef struct {
    ebb_stream_call *_Atomic deferred; /* made without the GPU's lock, newest first */
    ebb_user_event *table;             /* a hash table, made when first needed */
} ebb_user_events;

/* Call under the GPU's lock, before the driver's function. Returns the stream's entry. */
uint32_t ebb_user_events_track(ebb_user_events *events, ebb_stream_sync *sync,
                               const ebb_stream_call *call);

/* Leaves a call that was made without the lock for the lock's next holder to track. */
void ebb_user_events_defer(ebb_user_events *events, const ebb_stream_call *call);

/* Tracks those calls, which may add entries to `sync`; or drops them. Call under the lock. */
void ebb_user_events_flush(ebb_user_events *events, ebb_stream_sync *sync, bool tracking);

#endif
