/* The records that only a GPU has. CUPTI's come late and in any order; a correlation id joins each
 * to the call that queued it, and so to that thread's open op. */
#include "tool/import/spool/process_importer.h"
#include "tool/store/gpu_tables.h"

#include <string.h>

/* The GPU that the record's thread has turned to. */
static ebb_device_importer *line_of(ebb_process_importer *t, const ebb_record *record) {
    return ebb_importer_gpu(t, *ebb_importer_current_gpu(t, record));
}

static int64_t on_our_clock(const ebb_process_importer *t, int64_t time_ns) {
    return time_ns > t->tables->epoch_ns ? time_ns - t->tables->epoch_ns : 0;
}

static bool add_note(ebb_process_importer *t, const char *text, bool is_gap) {
    uint32_t id = ebb_names_find(&t->texts, text);
    id = id == EBB_NONE ? ebb_names_add(&t->texts, text) : id;
    EBB_EACH (note, t->notes)
        if (note->text == id)
            return false;
    EBB_PUSH(t->notes, {id, is_gap});
    t->gap_count += is_gap;
    return true;
}

/* One that the program could not know of, and so has not said. */
static void find_gap(ebb_process_importer *t, const char *text) {
    if (add_note(t, text, true))
        ebb_log(EBB_MISSING_DATA_WARNING, text);
}

static void hold(ebb_process_importer *t, ebb_device_importer *line, uint32_t block,
                 uint64_t reason) {
    if (block == EBB_NONE || reason >= EBB_NO_SWAP_REASONS ||
        line->blocks.at[block].stays >> reason & 1)
        return;
    line->blocks.at[block].stays |= (uint8_t)(1 << reason);
    ebb_write_no_swap_reason(t->tables->writer, ebb_importer_timeline_id(t, line), block,
                             (unsigned)reason);
}

static void take_hit(ebb_process_importer *t, const ebb_record *record) {
    ebb_device_importer *line = line_of(t, record);
    ebb_scan_hit hit = {ebb_importer_thread(line, record)->op,
                        ebb_importer_block_at(line, record->subject)};
    if (ebb_record_value(record))
        ebb_importer_add_event(t, line, record, EBB_EVENT_WRITE);
    else if (hit.op != EBB_NONE && (hit.block != EBB_NONE || !record->subject))
        ebb_write_hit(t->tables->writer, ebb_importer_timeline_id(t, line), hit);
}

/* The thread may have an op open on several GPUs, and only the work will tell which runs it. */
static void take_call(ebb_process_importer *t, const ebb_record *record) {
    bool is_programs = ebb_record_value(record), in_op = false;
    for (size_t i = 0; is_programs && i < t->gpus.count; i++) {
        uint32_t op = ebb_importer_thread(t->gpus.at[i], record)->op;
        if (op != EBB_NONE)
            ebb_map_put(&t->gpus.at[i]->op_of_call, record->subject, op);
        in_op |= op != EBB_NONE;
    }
    t->has_calls |= is_programs;
    /* Driver calls that one call to the runtime makes share its id, and the program's counts. */
    if (!in_op && (is_programs || ebb_map_get(&t->calls_without_op, record->subject) == EBB_NONE))
        ebb_map_put(&t->calls_without_op, record->subject, is_programs);
}

/* The timeline of the op that queued some work, or NULL. That of the GPU that ran it comes first.
 */
static ebb_device_importer *find_op(ebb_process_importer *t, const ebb_spooled_work *work,
                                    uint32_t *op) {
    ebb_device_importer *found = NULL;
    EBB_EACH (line, t->gpus) {
        uint32_t its = ebb_map_get(&(*line)->op_of_call, work->correlation);
        if (its != EBB_NONE && (!found || (*line)->ordinal == work->gpu)) {
            found = *line;
            *op = its;
        }
    }
    return found;
}

static void take_work(ebb_process_importer *t, uint64_t name, const ebb_spooled_work *spooled) {
    uint32_t op = EBB_NONE;
    ebb_device_importer *line = find_op(t, spooled, &op);
    uint32_t is_programs = line ? true : ebb_map_get(&t->calls_without_op, spooled->correlation);
    if (!is_programs || spooled->kind >= EBB_WORK_KINDS)
        return;
    if (is_programs == EBB_NONE && t->gap_count < EBB_MAX_NOTES) {
        char *text = ebb_format(EBB_BYPASS_TEXT, ebb_importer_text_of_hash(t, name));
        find_gap(t, text);
        free(text);
    }
    line = line ? line : ebb_importer_gpu(t, spooled->gpu);
    ebb_gpu_work work = {
        .start_ns = on_our_clock(t, spooled->start_ns),
        .end_ns = on_our_clock(t, spooled->end_ns),
        .size_bytes = spooled->size_bytes,
        .name = ebb_importer_name_of_hash(t, line, name),
        .stream = spooled->stream,
        .op = op,
        .kind = (uint8_t)spooled->kind,
    };
    ebb_write_work(t->tables->writer, ebb_importer_timeline_id(t, line), &work);
    t->has_work = true;
}

static void take_marker(ebb_process_importer *t, uint64_t name, const ebb_spooled_marker *marker) {
    bool whole = marker->begins && marker->ends;
    uint32_t half = whole ? EBB_NONE : ebb_map_take(&t->range_of_marker, marker->id);
    ebb_gpu_range range = half == EBB_NONE ? (ebb_gpu_range){.name = EBB_NONE} : t->halves.at[half];
    if (marker->ends)
        range.end_ns = on_our_clock(t, marker->time_ns);
    if (marker->begins) {
        range.begin_ns = on_our_clock(t, marker->time_ns);
        range.name = ebb_map_get(&t->text_of_hash, name);
        range.thread = marker->thread;
    }
    if (half == EBB_NONE && !whole) {
        ebb_map_put(&t->range_of_marker, marker->id, (uint32_t)t->halves.count);
        EBB_PUSH(t->halves, range);
    } else if (range.name != EBB_NONE && range.end_ns >= range.begin_ns) {
        EBB_PUSH(t->ranges, range);
    }
    if (!t->range_of_marker.count)
        t->halves.count = 0;
}

static void take_device(ebb_process_importer *t, uint64_t name, const ebb_spooled_device *device) {
    ebb_device_importer *line = ebb_importer_gpu(t, (uint32_t)device->ordinal);
    line->device_name = ebb_importer_name_of_hash(t, line, name);
    line->origin.page_bytes = device->page_bytes;
    const ebb_link *link = &device->link;
    if (link->bytes_per_s[EBB_OUT] && link->bytes_per_s[EBB_IN] &&
        link->duplex_bytes_per_s[EBB_OUT] && link->duplex_bytes_per_s[EBB_IN])
        line->origin.link = *link;
}

void ebb_importer_add_gpu_record(ebb_process_importer *t, const ebb_record *record,
                                 const void *more, size_t more_bytes) {
    union {
        ebb_spooled_device device;
        ebb_gpu_usage usage;
        ebb_spooled_work work;
        ebb_spooled_marker marker;
    } as = {0};
    ebb_device_importer *line;
    memcpy(&as, more, EBB_MIN(more_bytes, sizeof as));
    switch (ebb_record_kind(record)) {
    case EBB_RECORD_GPU:
        *ebb_importer_current_gpu(t, record) = (uint32_t)ebb_record_value(record);
        break;
    case EBB_RECORD_STREAM:
        ebb_importer_thread(line_of(t, record), record)->stream =
            (uint32_t)ebb_record_value(record);
        break;
    case EBB_RECORD_SITE:
        line = line_of(t, record);
        ebb_importer_thread(line, record)->site =
            ebb_importer_name_of_hash(t, line, record->subject);
        break;
    case EBB_RECORD_SCAN_HIT:
        take_hit(t, record);
        break;
    case EBB_RECORD_NO_SWAP:
        line = line_of(t, record);
        hold(t, line, ebb_importer_block_at(line, record->subject), ebb_record_value(record));
        break;
    case EBB_RECORD_LOAN:
        hold(t, &t->host, ebb_importer_block_at(&t->host, record->subject), EBB_NO_SWAP_EXPORTED);
        break;
    case EBB_RECORD_NOTE:
        add_note(t, ebb_importer_text_of_hash(t, record->subject), ebb_record_value(record));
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
        ebb_write_usage(t->tables->writer, ebb_importer_timeline_id(t, line_of(t, record)),
                        &as.usage);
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

bool ebb_process_importer_has_gpu(const ebb_process_importer *t) {
    EBB_EACH (line, t->gpus)
        if ((*line)->blocks.count)
            return true;
    return false;
}

static void write_common(ebb_process_importer *t, ebb_device_importer *line) {
    ebb_trace_writer *writer = t->tables->writer;
    uint32_t id = ebb_importer_timeline_id(t, line);
    EBB_EACH (note, t->notes)
        ebb_write_note(writer, id, ebb_name(&t->texts, note->text), note->is_gap);
    EBB_EACH (range, t->ranges) {
        ebb_gpu_range own = *range;
        own.name = ebb_importer_name_of_text(t, line, ebb_name(&t->texts, range->name));
        ebb_write_range(writer, id, &own);
    }
    uint32_t name = line->device_name;
    ebb_write_gpu(writer, id, name == EBB_NONE ? ebb_importer_name_of_hash(t, line, 0) : name,
                  t->complete);
}

void ebb_importer_finish_gpus(ebb_process_importer *t) {
    if (t->has_calls && !t->has_work && !t->complete && !t->gap_count &&
        ebb_process_importer_has_gpu(t))
        find_gap(t, "the program ended before CUPTI had handed over any of the GPU's times");
    if (!t->gpus.count && (t->notes.count || t->ranges.count))
        ebb_importer_gpu(t, 0);
    EBB_EACH (line, t->gpus)
        write_common(t, *line);
    ebb_map_free(&t->calls_without_op);
    ebb_map_free(&t->range_of_marker);
    free(t->halves.at);
    free(t->ranges.at);
    free(t->notes.at);
}
