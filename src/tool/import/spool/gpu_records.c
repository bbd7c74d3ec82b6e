/* Imports the spool records that concern GPUs: kernels, copies, NVTX ranges and notes. CUPTI's
 * records arrive late and unordered. A correlation id links each to the driver call that queued it,
 * and so to that thread's open op. */
#include "tool/import/spool/process_importer.h"
#include "tool/store/gpu_tables.h"

#include <string.h>

/* The GPU that the record's thread last selected. */
static ebb_device_importer *current_gpu(ebb_process_importer *process, const ebb_record *record) {
    return ebb_importer_gpu(process, *ebb_importer_current_gpu(process, record));
}

static int64_t to_trace_time(const ebb_process_importer *process, int64_t time_ns) {
    return time_ns > process->output->epoch_ns ? time_ns - process->output->epoch_ns : 0;
}

static bool add_note(ebb_process_importer *process, const char *text, bool is_gap) {
    uint32_t id = ebb_names_find(&process->texts, text);
    id = id == EBB_NONE ? ebb_names_add(&process->texts, text) : id;
    EBB_EACH (note, process->notes)
        if (note->text == id)
            return false;
    EBB_PUSH(process->notes, {id, is_gap});
    process->missing_data_count += is_gap;
    return true;
}

/* For missing data that only the importer can detect, so the program has not warned of it. */
static void warn_missing_data(ebb_process_importer *process, const char *text) {
    if (add_note(process, text, true))
        ebb_log(EBB_MISSING_DATA_WARNING, text);
}

static void forbid_swap(ebb_process_importer *process, ebb_device_importer *device, uint32_t block,
                        uint64_t reason) {
    if (block == EBB_NONE || reason >= EBB_NO_SWAP_REASONS ||
        device->blocks.at[block].no_swap_reasons >> reason & 1)
        return;
    device->blocks.at[block].no_swap_reasons |= (uint8_t)(1 << reason);
    ebb_write_no_swap_reason(process->output->writer, ebb_importer_timeline_id(process, device),
                             block, (unsigned)reason);
}

static void add_scan_hit(ebb_process_importer *process, const ebb_record *record) {
    ebb_device_importer *device = current_gpu(process, record);
    ebb_scan_hit hit = {ebb_importer_thread(device, record)->op,
                        ebb_importer_block_at(device, record->subject)};
    if (ebb_record_value(record))
        ebb_importer_add_event(process, device, record, EBB_EVENT_WRITE, EBB_EVENT_UNDECLARED);
    else if (hit.op != EBB_NONE && (hit.block != EBB_NONE || !record->subject))
        ebb_write_hit(process->output->writer, ebb_importer_timeline_id(process, device), hit);
}

/* The thread may have ops open on several GPUs. Only CUPTI's record says which GPU ran the work. */
static void add_call(ebb_process_importer *process, const ebb_record *record) {
    bool by_program = ebb_record_value(record), in_op = false;
    for (size_t i = 0; by_program && i < process->gpus.count; i++) {
        uint32_t op = ebb_importer_thread(process->gpus.at[i], record)->op;
        if (op != EBB_NONE)
            ebb_map_put(&process->gpus.at[i]->op_of_call, record->subject, op);
        in_op |= op != EBB_NONE;
    }
    process->has_calls |= by_program;
    /* All driver calls made by one CUDA runtime call share its id. If any is the program's, the id
     * is. */
    if (!in_op &&
        (by_program || ebb_map_get(&process->calls_without_op, record->subject) == EBB_NONE))
        ebb_map_put(&process->calls_without_op, record->subject, by_program);
}

/* The device whose op queued the work, or NULL. Prefers the GPU that ran it. */
static ebb_device_importer *find_op(ebb_process_importer *process, const ebb_spooled_work *work,
                                    uint32_t *op) {
    ebb_device_importer *found = NULL;
    EBB_EACH (device, process->gpus) {
        uint32_t candidate = ebb_map_get(&(*device)->op_of_call, work->correlation);
        if (candidate != EBB_NONE && (!found || (*device)->ordinal == work->gpu)) {
            found = *device;
            *op = candidate;
        }
    }
    return found;
}

static void add_work(ebb_process_importer *process, uint64_t name,
                     const ebb_spooled_work *spooled) {
    uint32_t op = EBB_NONE;
    ebb_device_importer *device = find_op(process, spooled, &op);
    uint32_t by_program =
        device ? true : ebb_map_get(&process->calls_without_op, spooled->correlation);
    if (!by_program || spooled->kind >= EBB_WORK_KINDS)
        return;
    if (by_program == EBB_NONE && process->missing_data_count < EBB_MAX_NOTES) {
        char *text = ebb_format(EBB_BYPASS_TEXT, ebb_importer_text_of_hash(process, name));
        warn_missing_data(process, text);
        free(text);
    }
    device = device ? device : ebb_importer_gpu(process, spooled->gpu);
    ebb_gpu_work work = {
        .start_ns = to_trace_time(process, spooled->start_ns),
        .end_ns = to_trace_time(process, spooled->end_ns),
        .size_bytes = spooled->size_bytes,
        .name = ebb_importer_name_of_hash(process, device, name),
        .stream = spooled->stream,
        .op = op,
        .kind = (uint8_t)spooled->kind,
    };
    ebb_write_work(process->output->writer, ebb_importer_timeline_id(process, device), &work);
    process->has_work = true;
}

static void add_nvtx_marker(ebb_process_importer *process, uint64_t name,
                            const ebb_spooled_marker *marker) {
    bool is_complete = marker->begins && marker->ends;
    uint32_t open_range =
        is_complete ? EBB_NONE : ebb_map_take(&process->range_of_marker, marker->id);
    ebb_gpu_range range = open_range == EBB_NONE ? (ebb_gpu_range){.name = EBB_NONE}
                                                 : process->open_ranges.at[open_range];
    if (marker->ends)
        range.end_ns = to_trace_time(process, marker->time_ns);
    if (marker->begins) {
        range.begin_ns = to_trace_time(process, marker->time_ns);
        range.name = ebb_map_get(&process->text_of_hash, name);
        range.thread = marker->thread;
    }
    if (open_range == EBB_NONE && !is_complete) {
        ebb_map_put(&process->range_of_marker, marker->id, (uint32_t)process->open_ranges.count);
        EBB_PUSH(process->open_ranges, range);
    } else if (range.name != EBB_NONE && range.end_ns >= range.begin_ns) {
        EBB_PUSH(process->ranges, range);
    }
    if (!process->range_of_marker.count)
        process->open_ranges.count = 0;
}

static void add_device(ebb_process_importer *process, uint64_t name,
                       const ebb_spooled_device *spooled) {
    ebb_device_importer *device = ebb_importer_gpu(process, (uint32_t)spooled->ordinal);
    device->device_name = ebb_importer_name_of_hash(process, device, name);
    device->origin.page_bytes = spooled->page_bytes;
    const ebb_link *link = &spooled->link;
    if (link->bytes_per_s[EBB_OUT] && link->bytes_per_s[EBB_IN] &&
        link->duplex_bytes_per_s[EBB_OUT] && link->duplex_bytes_per_s[EBB_IN])
        device->origin.link = *link;
}

void ebb_importer_add_gpu_record(ebb_process_importer *process, const ebb_record *record,
                                 const void *payload, size_t payload_bytes) {
    union {
        ebb_spooled_device device;
        ebb_gpu_usage usage;
        ebb_spooled_work work;
        ebb_spooled_marker marker;
    } as = {0};
    ebb_device_importer *device;
    memcpy(&as, payload, EBB_MIN(payload_bytes, sizeof as));
    switch (ebb_record_kind(record)) {
    case EBB_RECORD_GPU:
        *ebb_importer_current_gpu(process, record) = (uint32_t)ebb_record_value(record);
        break;
    case EBB_RECORD_STREAM:
        ebb_importer_thread(current_gpu(process, record), record)->stream =
            (uint32_t)ebb_record_value(record);
        break;
    case EBB_RECORD_SITE:
        device = current_gpu(process, record);
        ebb_importer_thread(device, record)->site =
            ebb_importer_name_of_hash(process, device, record->subject);
        break;
    case EBB_RECORD_SCAN_HIT:
        add_scan_hit(process, record);
        break;
    case EBB_RECORD_NO_SWAP:
        device = current_gpu(process, record);
        forbid_swap(process, device, ebb_importer_block_at(device, record->subject),
                    ebb_record_value(record));
        break;
    case EBB_RECORD_IO_PIN_UNTIL_FREED:
        forbid_swap(process, &process->host, ebb_importer_block_at(&process->host, record->subject),
                    EBB_NO_SWAP_EXPORTED);
        break;
    case EBB_RECORD_HOST_ESCAPE:
        forbid_swap(process, &process->host, ebb_importer_block_at(&process->host, record->subject),
                    EBB_NO_SWAP_ESCAPED);
        break;
    case EBB_RECORD_NOTE:
        add_note(process, ebb_importer_text_of_hash(process, record->subject),
                 ebb_record_value(record));
        break;
    case EBB_RECORD_CALL:
        add_call(process, record);
        break;
    case EBB_RECORD_COMPLETE:
        process->complete = true;
        break;
    case EBB_RECORD_DEVICE:
        add_device(process, record->subject, &as.device);
        break;
    case EBB_RECORD_USAGE:
        as.usage.time_ns = to_trace_time(process, as.usage.time_ns);
        ebb_write_usage(process->output->writer,
                        ebb_importer_timeline_id(process, current_gpu(process, record)), &as.usage);
        break;
    case EBB_RECORD_WORK:
        add_work(process, record->subject, &as.work);
        break;
    case EBB_RECORD_MARKER:
        add_nvtx_marker(process, record->subject, &as.marker);
        break;
    default:
        break;
    }
}

bool ebb_process_importer_has_gpu(const ebb_process_importer *process) {
    EBB_EACH (device, process->gpus)
        if ((*device)->blocks.count)
            return true;
    return false;
}

static void write_process_rows(ebb_process_importer *process, ebb_device_importer *device) {
    ebb_trace_writer *writer = process->output->writer;
    uint32_t id = ebb_importer_timeline_id(process, device);
    EBB_EACH (note, process->notes)
        ebb_write_note(writer, id, ebb_name(&process->texts, note->text), note->is_gap);
    EBB_EACH (range, process->ranges) {
        ebb_gpu_range own = *range;
        own.name =
            ebb_importer_name_of_text(process, device, ebb_name(&process->texts, range->name));
        ebb_write_range(writer, id, &own);
    }
    uint32_t name = device->device_name;
    ebb_write_gpu(writer, id,
                  name == EBB_NONE ? ebb_importer_name_of_hash(process, device, 0) : name,
                  process->complete);
}

void ebb_importer_finish_gpus(ebb_process_importer *process) {
    if (process->has_calls && !process->has_work && !process->complete &&
        !process->missing_data_count && ebb_process_importer_has_gpu(process))
        warn_missing_data(process, "the program ended before CUPTI delivered any GPU timings");
    if (!process->gpus.count && (process->notes.count || process->ranges.count))
        ebb_importer_gpu(process, 0);
    EBB_EACH (device, process->gpus)
        write_process_rows(process, *device);
    ebb_map_free(&process->calls_without_op);
    ebb_map_free(&process->range_of_marker);
    free(process->open_ranges.at);
    free(process->ranges.at);
    free(process->notes.at);
}
