/* Imports the spool records of a paused recording. A pause applies to the whole process, and each
 * timeline stores where it falls among its own events. */
#include "tool/import/spool/process_importer.h"
#include "tool/store/pause_tables.h"

#include <string.h>

static int64_t to_trace_time(const ebb_process_importer *process, int64_t time_ns) {
    int64_t last_ns = process->pause_edges.count
                          ? process->pause_edges.at[process->pause_edges.count - 1].time_ns
                          : 0;
    return EBB_MAX(time_ns - process->output->epoch_ns, last_ns);
}

void ebb_importer_sync_pauses(const ebb_process_importer *process, ebb_device_importer *device) {
    for (; device->pause_edges_done < process->pause_edges.count; device->pause_edges_done++) {
        const ebb_pause_edge *edge = &process->pause_edges.at[device->pause_edges_done];
        ebb_pauses *pauses = &device->pauses;
        if (device->pause_edges_done % 2 == 0)
            ebb_pauses_add(pauses, (ebb_pause){edge->time_ns, -1, .begin = device->event_count});
        ebb_pause *pause = &pauses->list.at[pauses->list.count - 1];
        pause->end = device->event_count;
        pause->end_ns = device->pause_edges_done % 2 ? edge->time_ns : -1;
        pause->steps = edge->steps;
    }
}

void ebb_importer_finish_pauses(const ebb_process_importer *process, ebb_device_importer *device) {
    ebb_importer_sync_pauses(process, device);
    if (device->pause_edges_done % 2)
        device->pauses.list.at[device->pauses.list.count - 1].end = device->event_count;
    if (device->id != EBB_NONE)
        ebb_pauses_save(&process->output->writer->db, device->id, &device->pauses);
    ebb_pauses_free(&device->pauses);
}

/* Adds an allocation or free from the pause on behalf of its thread, which may be inside an op by
 * now, so the thread's state is restored afterwards. */
static void add_change(ebb_process_importer *process, const ebb_record *record,
                       ebb_spooled_change change) {
    ebb_device_importer *device =
        change.memory ? ebb_importer_gpu(process, change.memory - 1U) : &process->host;
    if (change.transient_count)
        EBB_PUSH(device->pauses.allocations,
                 {(uint32_t)device->blocks.count, change.size_bytes, change.transient_count});
    if (change.kind == EBB_CHANGE_NONE)
        return;
    unsigned kind = change.kind == EBB_CHANGE_ALLOC ? EBB_EVENT_ALLOC : EBB_EVENT_FREE;
    ebb_record as = {0, record->time_ns, change.address,
                     ebb_record_pack(kind, change.thread, change.size_bytes)};
    ebb_device_importer_thread *thread = ebb_importer_thread(device, &as), saved = *thread;
    thread->site = change.site ? ebb_importer_name_of_hash(process, device, change.site) : EBB_NONE;
    thread->stream = change.stream;
    ebb_importer_add_event(process, device, &as, kind, 0);
    saved.has_events = true;
    *thread = saved;
}

void ebb_importer_add_pause_record(ebb_process_importer *process, const ebb_record *record,
                                   const void *payload, size_t payload_bytes) {
    unsigned kind = ebb_record_kind(record);
    bool paused = process->pause_edges.count % 2;
    ebb_spooled_change change;
    if (kind == EBB_RECORD_PAUSE && !paused) {
        EBB_PUSH(process->pause_edges, {to_trace_time(process, (int64_t)record->subject), 0});
    } else if (kind == EBB_RECORD_RESUME && paused) {
        EBB_PUSH(process->pause_edges, {to_trace_time(process, record->time_ns), record->subject});
    } else if (kind == EBB_RECORD_CHANGE && payload_bytes == sizeof change) {
        memcpy(&change, payload, sizeof change);
        add_change(process, record, change);
    }
}
