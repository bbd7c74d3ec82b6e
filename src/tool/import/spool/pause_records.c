/* The records of a pause. It is the process's, and each timeline places it among its own events. */
#include "tool/import/spool/process_importer.h"
#include "tool/store/pause_tables.h"

#include <string.h>

static int64_t on_our_clock(const ebb_timelines *t, int64_t time_ns) {
    int64_t last_ns = t->edges.count ? t->edges.at[t->edges.count - 1].time_ns : 0;
    return EBB_MAX(time_ns - t->tables->epoch_ns, last_ns);
}

void ebb_timeline_place_pauses(const ebb_timelines *t, ebb_timeline *line) {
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

void ebb_timeline_close_pauses(const ebb_timelines *t, ebb_timeline *line) {
    ebb_timeline_place_pauses(t, line);
    if (line->edge_count % 2)
        line->pauses.list.at[line->pauses.list.count - 1].end = line->event_count;
    if (line->id != EBB_NONE)
        ebb_pauses_save(&t->tables->writer->db, line->id, &line->pauses);
    ebb_pauses_free(&line->pauses);
}

/* As if its own thread had written it, which may be in an op by now. */
static void take_change(ebb_timelines *t, const ebb_record *record, ebb_spooled_change change) {
    ebb_timeline *line = change.memory ? ebb_timelines_gpu(t, change.memory - 1U) : &t->host;
    if (change.unseen)
        EBB_PUSH(line->pauses.unseen,
                 {(uint32_t)line->blocks.count, change.size_bytes, change.unseen});
    if (change.kind == EBB_CHANGE_NONE)
        return;
    unsigned kind = change.kind == EBB_CHANGE_BIRTH ? EBB_EVENT_ALLOC : EBB_EVENT_FREE;
    ebb_record as = {0, record->time_ns, change.address,
                     ebb_record_pack(kind, change.thread, change.size_bytes)};
    ebb_spooled_thread *thread = ebb_timeline_thread(line, &as), doing = *thread;
    thread->site = change.site ? ebb_timeline_name(t, line, change.site) : EBB_NONE;
    thread->stream = change.stream;
    ebb_timeline_event(t, line, &as, kind);
    doing.present = true;
    *thread = doing;
}

void ebb_timelines_take_pause(ebb_timelines *t, const ebb_record *record, const void *more,
                              size_t more_bytes) {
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
