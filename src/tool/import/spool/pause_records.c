/* The records of a pause. It is the process's, and each timeline places it among its own events. */
#include "tool/import/spool/process_importer.h"
#include "tool/store/pause_tables.h"

#include <string.h>

static int64_t on_our_clock(const ebb_process_importer *t, int64_t time_ns) {
    int64_t last_ns = t->edges.count ? t->edges.at[t->edges.count - 1].time_ns : 0;
    return EBB_MAX(time_ns - t->tables->epoch_ns, last_ns);
}

void ebb_importer_sync_pauses(const ebb_process_importer *t, ebb_device_importer *line) {
    for (; line->edge_count < t->edges.count; line->edge_count++) {
        const ebb_pause_edge *edge = &t->edges.at[line->edge_count];
        ebb_pauses *pauses = &line->pauses;
        if (line->edge_count % 2 == 0)
            ebb_pauses_add(pauses, (ebb_pause){edge->time_ns, -1, .begin = line->event_count});
        ebb_pause *pause = &pauses->list.at[pauses->list.count - 1];
        pause->end = line->event_count;
        pause->end_ns = line->edge_count % 2 ? edge->time_ns : -1;
        pause->steps = edge->steps;
    }
}

void ebb_importer_finish_pauses(const ebb_process_importer *t, ebb_device_importer *line) {
    ebb_importer_sync_pauses(t, line);
    if (line->edge_count % 2)
        line->pauses.list.at[line->pauses.list.count - 1].end = line->event_count;
    if (line->id != EBB_NONE)
        ebb_pauses_save(&t->tables->writer->db, line->id, &line->pauses);
    ebb_pauses_free(&line->pauses);
}

/* As if its own thread had written it, which may be in an op by now. */
static void take_change(ebb_process_importer *t, const ebb_record *record,
                        ebb_spooled_change change) {
    ebb_device_importer *line = change.memory ? ebb_importer_gpu(t, change.memory - 1U) : &t->host;
    if (change.transient_count)
        EBB_PUSH(line->pauses.allocations,
                 {(uint32_t)line->blocks.count, change.size_bytes, change.transient_count});
    if (change.kind == EBB_CHANGE_NONE)
        return;
    unsigned kind = change.kind == EBB_CHANGE_ALLOC ? EBB_EVENT_ALLOC : EBB_EVENT_FREE;
    ebb_record as = {0, record->time_ns, change.address,
                     ebb_record_pack(kind, change.thread, change.size_bytes)};
    ebb_device_importer_thread *thread = ebb_importer_thread(line, &as), doing = *thread;
    thread->site = change.site ? ebb_importer_name_of_hash(t, line, change.site) : EBB_NONE;
    thread->stream = change.stream;
    ebb_importer_add_event(t, line, &as, kind);
    doing.present = true;
    *thread = doing;
}

void ebb_importer_add_pause_record(ebb_process_importer *t, const ebb_record *record,
                                   const void *more, size_t more_bytes) {
    unsigned kind = ebb_record_kind(record);
    bool paused = t->edges.count % 2;
    ebb_spooled_change change;
    if (kind == EBB_RECORD_PAUSE && !paused) {
        EBB_PUSH(t->edges, {on_our_clock(t, (int64_t)record->subject), 0});
    } else if (kind == EBB_RECORD_RESUME && paused) {
        EBB_PUSH(t->edges, {on_our_clock(t, record->time_ns), record->subject});
    } else if (kind == EBB_RECORD_CHANGE && more_bytes == sizeof change) {
        memcpy(&change, more, sizeof change);
        take_change(t, record, change);
    }
}
