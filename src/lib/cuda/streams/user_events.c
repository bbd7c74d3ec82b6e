#include "lib/cuda/streams/user_events.h"

#include "base/numbers.h"

/* A wait for an event that has been evicted from the table, or that is another GPU's, counts as a
 * host dependency. */
enum { EVENT_BITS = 10 };

static ebb_user_event *slot_of(ebb_user_events *events, CUevent event) {
    if (!events->table)
        events->table = EBB_NEW(ebb_user_event, 1 << EVENT_BITS);
    return &events->table[(uintptr_t)event * EBB_ROLLING_HASH_BASE >> (64 - EVENT_BITS)];
}

uint32_t ebb_user_events_track(ebb_user_events *events, ebb_stream_sync *sync,
                               const ebb_stream_call *call) {
    uint32_t entry = ebb_sync_entry_for(sync, call->key, false);
    ebb_stream_state *stream = ebb_sync_stream_at(sync, entry);
    ebb_tracker_begin_work(&sync->tracker, stream);
    if (call->is_record) {
        *slot_of(events, call->event) = (ebb_user_event){call->event, stream->deps};
        return entry;
    }
    const ebb_user_event *recorded = call->event ? slot_of(events, call->event) : NULL;
    if (recorded && recorded->event == call->event)
        ebb_tracker_inherit_deps(&sync->tracker, stream, &recorded->deps);
    else
        ebb_tracker_add_host_dep(&sync->tracker, stream, false);
    return entry;
}

/* The fence that should have preceded a deferred call is recorded after it. Whoever waits for that
 * fence waits for more than it needs, and never for less. */
void ebb_user_events_flush(ebb_user_events *events, ebb_stream_sync *sync, bool tracking) {
    ebb_stream_call *oldest = NULL;
    for (ebb_stream_call *call = atomic_exchange(&events->deferred, NULL), *next; call;
         call = next) {
        next = call->next;
        call->next = oldest;
        oldest = call;
    }
    for (ebb_stream_call *call = oldest, *next; call; call = next) {
        next = call->next;
        if (tracking)
            ebb_user_events_track(events, sync, call);
        free(call);
    }
}

void ebb_user_events_defer(ebb_user_events *events, const ebb_stream_call *call) {
    ebb_stream_call *deferred = EBB_NEW(ebb_stream_call, 1);
    *deferred = *call;
    while (!atomic_compare_exchange_weak(&events->deferred, &deferred->next, deferred))
        continue;
}
