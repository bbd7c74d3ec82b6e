#include "lib/cuda/streams/sync.h"

bool ebb_sync_open_copy_streams(ebb_stream_sync *sync) {
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++) {
        if (!EBB_CU(cuStreamCreate, &sync->copy_streams[direction].stream, CU_STREAM_NON_BLOCKING))
            return false;
        ebb_tracker_add(&sync->tracker,
                        (ebb_stream_key){sync->context, sync->copy_streams[direction].stream, 0},
                        true);
    }
    return true;
}

static bool is_copy_stream(const ebb_stream_sync *sync, const ebb_stream_state *stream) {
    return sync->copy_streams[EBB_OUT].stream && ebb_sync_entry_of(sync, stream) < EBB_COPY_STREAMS;
}

void ebb_sync_close(ebb_stream_sync *sync) {
    EBB_EACH (stream, sync->tracker.streams)
        ebb_tracker_remove(&sync->tracker, stream, is_copy_stream(sync, stream));
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++) {
        ebb_sync_set_awaited(sync, &sync->copy_streams[direction], NULL);
        if (sync->copy_streams[direction].stream)
            ebb_cu.cuStreamDestroy(sync->copy_streams[direction].stream);
        sync->copy_streams[direction].stream = NULL;
    }
    while (sync->spare_events.count)
        ebb_cu.cuEventDestroy(sync->spare_events.at[--sync->spare_events.count]);
}

static bool has_key(const ebb_stream_state *stream, ebb_stream_key key) {
    return stream->key.handle == key.handle && stream->key.context == key.context &&
           stream->key.thread == key.thread;
}

uint32_t ebb_sync_entry_for(ebb_stream_sync *sync, ebb_stream_key key, bool is_peer) {
    uint32_t entry = sync->tracker.busiest;
    if (entry >= sync->tracker.streams.count || !has_key(ebb_sync_stream_at(sync, entry), key))
        for (entry = 0;
             entry < sync->tracker.streams.count && !has_key(ebb_sync_stream_at(sync, entry), key);)
            entry++;
    if (entry == sync->tracker.streams.count) {
        entry = ebb_tracker_add(&sync->tracker, key, false);
        ebb_sync_stream_at(sync, entry)->is_peer = is_peer;
    }
    ebb_stream_state *stream = ebb_sync_stream_at(sync, entry);
    stream->is_peer &= is_peer;
    if (!stream->has_flags)
        ebb_tracker_read_flags(stream);
    if (!stream->has_unfenced_work)
        ebb_tracker_assume_work(&sync->tracker, stream);
    return entry;
}

void ebb_sync_peer_work_begin(ebb_stream_sync *sync, ebb_stream_key key) {
    ebb_sync_stream_at(sync, ebb_sync_entry_for(sync, key, true))->open_ops++;
}

/* Another thread's launch on the same stream could be queued after the fence, so the last to finish
 * records it. */
void ebb_sync_peer_work_end(ebb_stream_sync *sync, ebb_stream_key key, bool may_fence) {
    ebb_stream_state *stream = ebb_sync_stream_at(sync, ebb_sync_entry_for(sync, key, true));
    stream->open_ops -= stream->open_ops > 0;
    stream->has_unfenced_work = true;
    if (may_fence && stream->is_peer && !stream->open_ops)
        ebb_tracker_fence_all_work(&sync->tracker, stream);
}

static bool has_finished(ebb_stream_sync *sync, ebb_stream_state *destroyed, bool polling) {
    while (polling && destroyed->fences.count && ebb_tracker_poll(&sync->tracker, destroyed))
        continue;
    return !destroyed->has_unfenced_work && !destroyed->fences.count && !destroyed->open_ops;
}

void ebb_sync_stream_destroyed(ebb_stream_sync *sync, CUstream handle, bool may_fence) {
    bool recording_only = !sync->copy_streams[EBB_OUT].stream;
    EBB_EACH (stream, sync->tracker.streams) {
        if (stream->key.handle == handle) {
            if (may_fence)
                ebb_tracker_fence_all_work(&sync->tracker, stream);
            stream->key.handle = NULL;
        }
        if (!stream->key.handle && (recording_only || has_finished(sync, stream, may_fence)))
            ebb_tracker_remove(&sync->tracker, stream, false);
    }
}

void ebb_sync_note_free(ebb_stream_sync *sync, ebb_stream_set streams) {
    sync->tracker.clock++;
    for (uint32_t entry = EBB_COPY_STREAMS; entry < sync->tracker.streams.count; entry++) {
        ebb_stream_state *stream = ebb_sync_stream_at(sync, entry);
        if (!(streams & ebb_stream_bit(entry)))
            continue;
        stream->freed_at = sync->tracker.clock;
        if (!stream->has_unfenced_work) /* some work bypasses the launch hook */
            ebb_tracker_assume_work(&sync->tracker, stream);
    }
}
