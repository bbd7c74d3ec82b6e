/* The records that only a GPU has. CUPTI's come late and in any order; a correlation id joins each
 * to the call that queued it, and so to that thread's open op. */
#include "formats/timelines.h"
#include "store/gpus.h"

#include <string.h>

/* In place of an op. */
#define CALL_WITHOUT_OP (EBB_NONE - 1)
#define CALL_LEFT_OUT (EBB_NONE - 2)

static uint32_t id_of(ebb_timelines *t) {
    return ebb_timeline_id(t, &t->device);
}

static int64_t on_our_clock(const ebb_timelines *t, int64_t time_ns) {
    return time_ns > t->tables->epoch_ns ? time_ns - t->tables->epoch_ns : 0;
}

static bool add_note(ebb_timelines *t, const char *text, bool is_gap) {
    if (ebb_names_find(&t->notes, text) != EBB_NONE)
        return false;
    ebb_names_add(&t->notes, text);
    t->gap_count += is_gap;
    ebb_write_note(t->tables->writer, id_of(t), text, is_gap);
    return true;
}

/* One that the program could not know of, and so has not said. */
static void find_gap(ebb_timelines *t, const char *text) {
    if (add_note(t, text, true))
        ebb_say(EBB_GAP_WARNING, text);
}

static void hold(ebb_timelines *t, ebb_timeline *line, uint32_t block, uint64_t reason) {
    if (block == EBB_NONE || reason >= EBB_STAY_REASONS ||
        line->blocks.at[block].stays >> reason & 1)
        return;
    line->blocks.at[block].stays |= (uint8_t)(1 << reason);
    ebb_write_hold(t->tables->writer, ebb_timeline_id(t, line), block, (unsigned)reason);
}

static void take_hit(ebb_timelines *t, const ebb_record *record) {
    ebb_gpu_hit hit = {ebb_timelines_thread(t, record)->op,
                       ebb_timeline_block(&t->device, record->subject)};
    hold(t, &t->device, hit.block, EBB_STAYS_SCANNED);
    if (ebb_record_value(record))
        ebb_timeline_event(t, &t->device, record, EBB_EVENT_WRITE);
    else if (hit.op != EBB_NONE && hit.block != EBB_NONE)
        ebb_write_hit(t->tables->writer, id_of(t), hit);
}

static void take_call(ebb_timelines *t, const ebb_record *record) {
    uint32_t op = ebb_timelines_thread(t, record)->op;
    /* Driver calls that one call to the runtime makes share its id, and the program's counts. */
    if (ebb_record_value(record)) {
        ebb_map_put(&t->op_of_call, record->subject, op == EBB_NONE ? CALL_WITHOUT_OP : op);
        t->has_calls = true;
    } else if (ebb_map_get(&t->op_of_call, record->subject) == EBB_NONE) {
        ebb_map_put(&t->op_of_call, record->subject, CALL_LEFT_OUT);
    }
}

static void take_work(ebb_timelines *t, uint64_t name, const ebb_spooled_work *spooled) {
    uint32_t op = ebb_map_get(&t->op_of_call, spooled->correlation);
    if (op == CALL_LEFT_OUT || spooled->kind >= EBB_WORK_KINDS)
        return;
    if (op == EBB_NONE && t->gap_count < EBB_MAX_NOTES) {
        char *text = ebb_format(EBB_BYPASS_TEXT, ebb_timelines_text(t, name));
        find_gap(t, text);
        free(text);
    }
    ebb_gpu_work work = {
        .start_ns = on_our_clock(t, spooled->start_ns),
        .end_ns = on_our_clock(t, spooled->end_ns),
        .size_bytes = spooled->size_bytes,
        .name = ebb_timeline_name(t, &t->device, name),
        .stream = spooled->stream,
        .op = op == CALL_WITHOUT_OP ? EBB_NONE : op,
        .kind = (uint8_t)spooled->kind,
    };
    ebb_write_work(t->tables->writer, id_of(t), &work);
    t->has_work = true;
}

static void take_marker(ebb_timelines *t, uint64_t name, const ebb_spooled_marker *marker) {
    bool whole = marker->begins && marker->ends;
    uint32_t half = whole ? EBB_NONE : ebb_map_take(&t->range_of_marker, marker->id);
    ebb_gpu_range range = half == EBB_NONE ? (ebb_gpu_range){.name = EBB_NONE} : t->halves.at[half];
    if (marker->ends)
        range.end_ns = on_our_clock(t, marker->time_ns);
    if (marker->begins) {
        range.begin_ns = on_our_clock(t, marker->time_ns);
        range.name = ebb_timeline_name(t, &t->device, name);
        range.thread = marker->thread;
    }
    if (half == EBB_NONE && !whole) {
        ebb_map_put(&t->range_of_marker, marker->id, (uint32_t)t->halves.count);
        EBB_PUSH(t->halves, range);
    } else if (range.name != EBB_NONE && range.end_ns >= range.begin_ns) {
        ebb_write_range(t->tables->writer, id_of(t), &range);
    }
    if (!t->range_of_marker.count)
        t->halves.count = 0;
}

static void take_device(ebb_timelines *t, uint64_t name, const ebb_spooled_device *device) {
    t->ordinal = (uint32_t)device->ordinal;
    t->device_name = ebb_timeline_name(t, &t->device, name);
    t->device.origin.page_bytes = device->page_bytes;
    const ebb_link *link = &device->link;
    if (link->bytes_per_s[EBB_OUT] && link->bytes_per_s[EBB_IN] &&
        link->duplex_bytes_per_s[EBB_OUT] && link->duplex_bytes_per_s[EBB_IN])
        t->device.origin.link = *link;
}

void ebb_timelines_take_gpu(ebb_timelines *t, const ebb_record *record, const void *more,
                            size_t more_bytes) {
    union {
        ebb_spooled_device device;
        ebb_gpu_usage usage;
        ebb_spooled_work work;
        ebb_spooled_marker marker;
    } as = {0};
    memcpy(&as, more, EBB_MIN(more_bytes, sizeof as));
    switch (ebb_record_kind(record)) {
    case EBB_RECORD_STREAM:
        ebb_timelines_thread(t, record)->stream = (uint32_t)ebb_record_value(record);
        break;
    case EBB_RECORD_SITE:
        ebb_timelines_thread(t, record)->site = ebb_timeline_name(t, &t->device, record->subject);
        break;
    case EBB_RECORD_HIT:
        take_hit(t, record);
        break;
    case EBB_RECORD_HOLD:
        hold(t, &t->device, ebb_timeline_block(&t->device, record->subject),
             ebb_record_value(record));
        break;
    case EBB_RECORD_LOAN:
        hold(t, &t->host, ebb_timeline_block(&t->host, record->subject), EBB_STAYS_EXPORTED);
        break;
    case EBB_RECORD_NOTE:
        add_note(t, ebb_timelines_text(t, record->subject), ebb_record_value(record));
        break;
    case EBB_RECORD_CALL:
        take_call(t, record);
        break;
    case EBB_RECORD_COMPLETE:
        t->complete = true;
        break;
    case EBB_RECORD_DEVICE:
        take_device(t, record->subject, &as.device);
        break;
    case EBB_RECORD_USAGE:
        as.usage.time_ns = on_our_clock(t, as.usage.time_ns);
        ebb_write_usage(t->tables->writer, id_of(t), &as.usage);
        break;
    case EBB_RECORD_WORK:
        take_work(t, record->subject, &as.work);
        break;
    case EBB_RECORD_MARKER:
        take_marker(t, record->subject, &as.marker);
        break;
    default:
        break;
    }
}

void ebb_timelines_close_gpu(ebb_timelines *t) {
    if (t->has_calls && !t->has_work && !t->complete && !t->gap_count && t->device.blocks.count)
        find_gap(t, "the program ended before CUPTI had handed over any of the GPU's times");
    if (t->device.id != EBB_NONE) {
        uint32_t name =
            t->device_name == EBB_NONE ? ebb_timeline_name(t, &t->device, 0) : t->device_name;
        ebb_write_gpu(t->tables->writer, t->device.id, name, t->complete);
    }
    ebb_map_free(&t->op_of_call);
    ebb_map_free(&t->range_of_marker);
    ebb_names_free(&t->notes);
    free(t->halves.at);
}
