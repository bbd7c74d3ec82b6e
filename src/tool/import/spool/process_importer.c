#include "tool/import/spool/process_importer.h"

#include "tool/store/failure_table.h"
#include "tool/store/paging_table.h"

#include <string.h>

void ebb_process_importer_open(ebb_process_importer *process, ebb_spool_output *output,
                               const ebb_spool_chunk *chunk) {
    *process = (ebb_process_importer){
        .output = output,
        .host = {EBB_NONE, .origin = {EBB_SOURCE_HOST, chunk->alignment_bytes, chunk->page_bytes,
                                      .pid = chunk->pid, .has_recipes = chunk->uses_recipes != 0}},
    };
    ebb_rank rank = chunk->rank;
    rank.host[sizeof rank.host - 1] = '\0';
    process->host.origin.rank = rank;
}

ebb_device_importer *ebb_importer_gpu(ebb_process_importer *process, uint32_t ordinal) {
    ordinal %= EBB_HOST_ORDINAL; /* bounds the number of GPUs in a damaged spool */
    EBB_EACH (device, process->gpus)
        if ((*device)->ordinal == ordinal)
            return *device;
    ebb_device_importer *device = EBB_NEW(ebb_device_importer, 1);
    *device =
        (ebb_device_importer){EBB_NONE,
                              {EBB_SOURCE_CUDA, EBB_GPU_ALIGNMENT, .pid = process->host.origin.pid},
                              .ordinal = ordinal,
                              .device_name = EBB_NONE};
    device->origin.rank = process->host.origin.rank;
    EBB_PUSH(process->gpus, device);
    return device;
}

uint32_t *ebb_importer_current_gpu(ebb_process_importer *process, const ebb_record *record) {
    while (process->gpu_of_thread.count <= ebb_record_thread(record))
        EBB_PUSH(process->gpu_of_thread, 0);
    return &process->gpu_of_thread.at[ebb_record_thread(record)];
}

uint32_t ebb_importer_timeline_id(ebb_process_importer *process, ebb_device_importer *device) {
    if (device->id == EBB_NONE)
        device->id = process->output->timeline_count++;
    return device->id;
}

const char *ebb_importer_text_of_hash(const ebb_process_importer *process, uint64_t hash) {
    uint32_t text = ebb_map_get(&process->text_of_hash, hash);
    return text == EBB_NONE ? "unknown" : ebb_name(&process->texts, text);
}

uint32_t ebb_importer_name_of_text(ebb_process_importer *process, ebb_device_importer *device,
                                   const char *text) {
    size_t known = device->names.starts.count;
    uint32_t id = ebb_names_add(&device->names, text);
    if (id == known)
        ebb_write_name(process->output->writer, ebb_importer_timeline_id(process, device), id,
                       text);
    return id;
}

uint32_t ebb_importer_name_of_hash(ebb_process_importer *process, ebb_device_importer *device,
                                   uint64_t hash) {
    uint32_t id = ebb_map_get(&device->name_of_hash, hash);
    if (id == EBB_NONE) {
        id = ebb_importer_name_of_text(process, device, ebb_importer_text_of_hash(process, hash));
        ebb_map_put(&device->name_of_hash, hash, id);
    }
    return id;
}

static bool find_live(const ebb_device_importer *device, uint64_t address, ebb_pair *found) {
    return device->blocks.at &&
           ebb_tree_floor(&device->live, (ebb_pair){address, UINT64_MAX}, found) &&
           address - found->first < device->blocks.at[found->second].size_bytes;
}

uint32_t ebb_importer_block_at(const ebb_device_importer *device, uint64_t address) {
    ebb_pair found;
    return find_live(device, address, &found) ? (uint32_t)found.second : EBB_NONE;
}

ebb_device_importer_thread *ebb_importer_thread(ebb_device_importer *device,
                                                const ebb_record *record) {
    while (device->threads.count <= ebb_record_thread(record))
        EBB_PUSH(device->threads, {.op = EBB_NONE, .site = EBB_NONE});
    return &device->threads.at[ebb_record_thread(record)];
}

/* Addresses become block numbers here. Memory that the recorder never saw allocated is left out. */
void ebb_importer_add_event(ebb_process_importer *process, ebb_device_importer *device,
                            const ebb_record *record, unsigned kind, unsigned flags) {
    ebb_device_importer_thread *thread = ebb_importer_thread(device, record);
    thread->has_events = true;
    device->time_ns = EBB_MAX(device->time_ns, record->time_ns - process->output->epoch_ns);
    ebb_event event = {device->time_ns, 0, ebb_record_thread(record), (uint8_t)kind,
                       (uint8_t)flags};
    if (kind == EBB_EVENT_ALLOC) {
        ebb_block block = {ebb_record_value(record), .site = thread->site,
                           .stream = thread->stream};
        event.subject = (uint32_t)device->blocks.count;
        EBB_PUSH(device->blocks, {block.size_bytes, 0});
        ebb_tree_insert(&device->live, (ebb_pair){record->subject, event.subject});
        ebb_write_block(process->output->writer, ebb_importer_timeline_id(process, device),
                        event.subject, &block, NULL);
    } else if (ebb_refers_to_block(&event)) {
        ebb_pair found;
        if (!find_live(device, record->subject, &found)) {
            thread->named_other_memory |= kind != EBB_EVENT_FREE && record->subject;
            return;
        }
        event.subject = (uint32_t)found.second;
        if (kind == EBB_EVENT_FREE)
            ebb_tree_remove(&device->live, found);
        if (kind == EBB_EVENT_FREE && device == &process->host)
            ebb_importer_free_pinned(process, event.subject);
    } else if (kind == EBB_EVENT_OP) {
        event.subject = ebb_importer_name_of_hash(process, device, record->subject);
        thread->op = device->op_count++;
        thread->site = EBB_NONE;
        thread->offered_recipe = thread->named_other_memory = false;
    } else if (kind == EBB_EVENT_OP_END) {
        event.flags =
            thread->offered_recipe && !thread->named_other_memory ? EBB_EVENT_REPLAYABLE : 0;
        thread->op = thread->site = EBB_NONE;
    }
    if (device->pause_edges_done < process->pause_edges.count)
        ebb_importer_sync_pauses(process, device);
    ebb_write_event(process->output->writer, ebb_importer_timeline_id(process, device), event);
    device->event_count++;
    if (kind == EBB_EVENT_STEP)
        device->events_at_step = device->event_count;
    process->output->event_count++;
}

/* A thread that waits for paging is stalled on every device, so each of its timelines gets the
 * wait. */
static void add_paging(ebb_process_importer *process, const ebb_record *record) {
    int64_t epoch_ns = process->output->epoch_ns;
    ebb_paging_wait wait = {EBB_MAX((int64_t)record->subject - epoch_ns, 0),
                            EBB_MAX(record->time_ns - epoch_ns, 0)};
    if (process->host.id != EBB_NONE)
        ebb_write_paging(process->output->writer, process->host.id, wait);
    EBB_EACH (device, process->gpus)
        if ((*device)->id != EBB_NONE && ebb_importer_thread(*device, record)->has_events)
            ebb_write_paging(process->output->writer, (*device)->id, wait);
}

static ebb_device_importer *device_of(ebb_process_importer *process, const ebb_record *record,
                                      bool on_gpu) {
    return on_gpu ? ebb_importer_gpu(process, *ebb_importer_current_gpu(process, record))
                  : &process->host;
}

static void add_record_as_event(ebb_process_importer *process, ebb_device_importer *device,
                                const ebb_record *record, unsigned kind) {
    bool side_effect = kind == EBB_EVENT_WRITE && ebb_record_value(record);
    ebb_importer_add_event(process, device, record, kind, side_effect ? EBB_EVENT_SIDE_EFFECT : 0);
}

static void add_accesses(ebb_process_importer *process, const ebb_record *record,
                         const uint64_t *words, size_t count) {
    ebb_device_importer *device = device_of(process, record, record->subject);
    for (const uint64_t *word = words; word < words + count; word++) {
        ebb_record one = {0, record->time_ns, *word >> EBB_ACCESS_BITS, record->packed};
        if (*word & EBB_ACCESS_READS)
            ebb_importer_add_event(process, device, &one, EBB_EVENT_READ, 0);
        if (*word & EBB_ACCESS_WRITES)
            ebb_importer_add_event(process, device, &one, EBB_EVENT_WRITE,
                                   *word & EBB_ACCESS_SIDE_EFFECT ? EBB_EVENT_SIDE_EFFECT : 0);
    }
}

static void add_failure(ebb_device_importer *device, const void *payload, size_t payload_bytes) {
    if (payload_bytes != sizeof device->failure)
        return;
    memcpy(&device->failure, payload, payload_bytes);
    device->failure.op[EBB_NAME_BYTES] = '\0';
    device->failure_event = device->event_count;
}

void ebb_process_importer_add(ebb_process_importer *process, const ebb_record *record,
                              const void *payload, size_t payload_bytes) {
    unsigned kind = ebb_record_kind(record);
    if (kind < EBB_EVENT_KINDS) {
        add_record_as_event(process, &process->host, record, kind);
        for (size_t i = 0; kind == EBB_EVENT_STEP && i < process->gpus.count; i++)
            if (record->subject & ebb_gpu_bit((int)process->gpus.at[i]->ordinal))
                add_record_as_event(process, process->gpus.at[i], record, kind);
    } else if (kind - EBB_RECORD_ON_DEVICE < EBB_EVENT_STEP) {
        add_record_as_event(process, device_of(process, record, true), record,
                            kind - EBB_RECORD_ON_DEVICE);
    } else if (kind == EBB_RECORD_REPLAYABLE) {
        ebb_importer_thread(device_of(process, record, record->subject), record)->offered_recipe =
            true;
    } else if (kind == EBB_RECORD_USES_RECIPES) {
        process->host.origin.has_recipes = true;
    } else if (kind == EBB_RECORD_ACCESSES) {
        add_accesses(process, record, payload, payload_bytes / sizeof(uint64_t));
    } else if (kind == EBB_RECORD_FAILURE) {
        add_failure(device_of(process, record, record->subject), payload, payload_bytes);
    } else if (kind == EBB_RECORD_PAGING) {
        add_paging(process, record);
    } else if (kind == EBB_RECORD_IO_PIN_CHANGE) {
        ebb_importer_add_pin(process, record);
    } else if (kind == EBB_RECORD_PAUSE || kind == EBB_RECORD_RESUME || kind == EBB_RECORD_CHANGE) {
        ebb_importer_add_pause_record(process, record, payload, payload_bytes);
    } else if (kind == EBB_RECORD_NAME) {
        char *text = ebb_format("%.*s", (int)payload_bytes, (const char *)payload);
        ebb_map_put(&process->text_of_hash, record->subject, ebb_names_add(&process->texts, text));
        free(text);
    } else {
        ebb_importer_add_gpu_record(process, record, payload, payload_bytes);
    }
}

static void close_device(ebb_process_importer *process, ebb_device_importer *device,
                         uint64_t lost_events) {
    device->origin.lost_events = lost_events;
    device->origin.has_recipes = process->host.origin.has_recipes;
    if (device->id != EBB_NONE)
        ebb_write_timeline(process->output->writer, device->id, &device->origin, device->ordinal);
    if (device->id != EBB_NONE)
        ebb_failure_save(&process->output->writer->db, device->id, device->failure_event,
                         &device->failure);
    if (device->events_at_step <= device->failure_event &&
        device->failure.need_bytes > process->output->failure.need_bytes)
        process->output->failure = device->failure;
    ebb_importer_finish_pauses(process, device);
    free(device->blocks.at);
    ebb_tree_free(&device->live);
    ebb_names_free(&device->names);
    ebb_map_free(&device->name_of_hash);
    ebb_map_free(&device->op_of_call);
    free(device->threads.at);
}

void ebb_process_importer_close(ebb_process_importer *process, uint64_t lost_events,
                                const ebb_link *link) {
    if (link)
        process->host.origin.link = *link;
    ebb_importer_finish_pins(process);
    ebb_importer_finish_gpus(process);
    close_device(process, &process->host, lost_events);
    EBB_EACH (device, process->gpus) {
        close_device(process, *device, lost_events);
        free(*device);
    }
    ebb_names_free(&process->texts);
    ebb_map_free(&process->text_of_hash);
    free(process->gpus.at);
    free(process->gpu_of_thread.at);
    free(process->pause_edges.at);
}
