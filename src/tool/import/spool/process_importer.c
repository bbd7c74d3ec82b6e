#include "tool/import/spool/process_importer.h"

#include "tool/store/paging_table.h"

void ebb_process_importer_open(ebb_process_importer *t, ebb_spool_output *tables,
                               const ebb_spool_chunk *chunk) {
    *t = (ebb_process_importer){
        .tables = tables,
        .host = {EBB_NONE, .origin = {EBB_SOURCE_HOST, chunk->alignment_bytes, chunk->page_bytes,
                                      .pid = chunk->pid}},
    };
    ebb_rank rank = chunk->rank;
    rank.host[sizeof rank.host - 1] = '\0';
    t->host.origin.rank = rank;
}

ebb_device_importer *ebb_importer_gpu(ebb_process_importer *t, uint32_t ordinal) {
    ordinal %= EBB_HOST_ORDINAL; /* a damaged spool must not make them without end */
    EBB_EACH (line, t->gpus)
        if ((*line)->ordinal == ordinal)
            return *line;
    ebb_device_importer *line = EBB_NEW(ebb_device_importer, 1);
    *line = (ebb_device_importer){EBB_NONE,
                                  {EBB_SOURCE_CUDA, EBB_GPU_ALIGNMENT, .pid = t->host.origin.pid},
                                  .ordinal = ordinal,
                                  .device_name = EBB_NONE};
    line->origin.rank = t->host.origin.rank;
    EBB_PUSH(t->gpus, line);
    return line;
}

uint32_t *ebb_importer_current_gpu(ebb_process_importer *t, const ebb_record *record) {
    while (t->gpu_of_thread.count <= ebb_record_thread(record))
        EBB_PUSH(t->gpu_of_thread, 0);
    return &t->gpu_of_thread.at[ebb_record_thread(record)];
}

uint32_t ebb_importer_timeline_id(ebb_process_importer *t, ebb_device_importer *line) {
    if (line->id == EBB_NONE)
        line->id = t->tables->timeline_count++;
    return line->id;
}

const char *ebb_importer_text_of_hash(const ebb_process_importer *t, uint64_t hash) {
    uint32_t text = ebb_map_get(&t->text_of_hash, hash);
    return text == EBB_NONE ? "unknown" : ebb_name(&t->texts, text);
}

uint32_t ebb_importer_name_of_text(ebb_process_importer *t, ebb_device_importer *line,
                                   const char *text) {
    size_t known = line->names.starts.count;
    uint32_t id = ebb_names_add(&line->names, text);
    if (id == known)
        ebb_write_name(t->tables->writer, ebb_importer_timeline_id(t, line), id, text);
    return id;
}

uint32_t ebb_importer_name_of_hash(ebb_process_importer *t, ebb_device_importer *line,
                                   uint64_t hash) {
    uint32_t id = ebb_map_get(&line->name_of_hash, hash);
    if (id == EBB_NONE) {
        id = ebb_importer_name_of_text(t, line, ebb_importer_text_of_hash(t, hash));
        ebb_map_put(&line->name_of_hash, hash, id);
    }
    return id;
}

static bool find_live(const ebb_device_importer *line, uint64_t address, ebb_pair *found) {
    return line->blocks.at && ebb_tree_floor(&line->live, (ebb_pair){address, UINT64_MAX}, found) &&
           address - found->first < line->blocks.at[found->second].size_bytes;
}

uint32_t ebb_importer_block_at(const ebb_device_importer *line, uint64_t address) {
    ebb_pair found;
    return find_live(line, address, &found) ? (uint32_t)found.second : EBB_NONE;
}

ebb_device_importer_thread *ebb_importer_thread(ebb_device_importer *line,
                                                const ebb_record *record) {
    while (line->threads.count <= ebb_record_thread(record))
        EBB_PUSH(line->threads, {.op = EBB_NONE, .site = EBB_NONE});
    return &line->threads.at[ebb_record_thread(record)];
}

/* Addresses become block numbers here. Memory that the recorder never saw allocated is left out. */
void ebb_importer_add_event(ebb_process_importer *t, ebb_device_importer *line,
                            const ebb_record *record, unsigned kind) {
    ebb_device_importer_thread on_host = {.op = EBB_NONE, .site = EBB_NONE};
    ebb_device_importer_thread *thread =
        line == &t->host ? &on_host : ebb_importer_thread(line, record);
    thread->present = true;
    line->time_ns = EBB_MAX(line->time_ns, record->time_ns - t->tables->epoch_ns);
    ebb_event event = {line->time_ns, 0, ebb_record_thread(record), (uint8_t)kind};
    if (kind == EBB_EVENT_ALLOC) {
        ebb_block block = {ebb_record_value(record), .site = thread->site,
                           .stream = thread->stream};
        event.subject = (uint32_t)line->blocks.count;
        EBB_PUSH(line->blocks, {block.size_bytes, 0});
        ebb_tree_insert(&line->live, (ebb_pair){record->subject, event.subject});
        ebb_write_block(t->tables->writer, ebb_importer_timeline_id(t, line), event.subject, &block,
                        NULL);
    } else if (ebb_refers_to_block(&event)) {
        ebb_pair found;
        if (!find_live(line, record->subject, &found))
            return;
        event.subject = (uint32_t)found.second;
        if (kind == EBB_EVENT_FREE)
            ebb_tree_remove(&line->live, found);
        if (kind == EBB_EVENT_FREE && line == &t->host)
            ebb_importer_free_pinned(t, event.subject);
    } else if (kind == EBB_EVENT_OP) {
        event.subject = ebb_importer_name_of_hash(t, line, record->subject);
        thread->op = line->op_count++;
        thread->site = EBB_NONE;
    } else if (kind == EBB_EVENT_OP_END) {
        thread->op = thread->site = EBB_NONE;
    }
    if (line->edge_count < t->edges.count)
        ebb_importer_sync_pauses(t, line);
    ebb_write_event(t->tables->writer, ebb_importer_timeline_id(t, line), event);
    line->event_count++;
    t->tables->event_count++;
}

/* Whichever memory is paged, the thread does nothing with any meanwhile. */
static void take_paging(ebb_process_importer *t, const ebb_record *record) {
    int64_t epoch_ns = t->tables->epoch_ns;
    ebb_paging_wait wait = {EBB_MAX((int64_t)record->subject - epoch_ns, 0),
                            EBB_MAX(record->time_ns - epoch_ns, 0)};
    if (t->host.id != EBB_NONE)
        ebb_write_paging(t->tables->writer, t->host.id, wait);
    EBB_EACH (line, t->gpus)
        if ((*line)->id != EBB_NONE && ebb_importer_thread(*line, record)->present)
            ebb_write_paging(t->tables->writer, (*line)->id, wait);
}

static void take_accesses(ebb_process_importer *t, const ebb_record *record, const uint64_t *words,
                          size_t count) {
    ebb_device_importer *line =
        record->subject ? ebb_importer_gpu(t, *ebb_importer_current_gpu(t, record)) : &t->host;
    for (const uint64_t *word = words; word < words + count; word++) {
        ebb_record one = {0, record->time_ns, *word >> EBB_ACCESS_BITS, record->packed};
        if (*word & EBB_ACCESS_READS)
            ebb_importer_add_event(t, line, &one, EBB_EVENT_READ);
        if (*word & EBB_ACCESS_WRITES)
            ebb_importer_add_event(t, line, &one, EBB_EVENT_WRITE);
    }
}

void ebb_process_importer_add(ebb_process_importer *t, const ebb_record *record, const void *more,
                              size_t more_bytes) {
    unsigned kind = ebb_record_kind(record);
    if (kind < EBB_EVENT_KINDS) {
        ebb_importer_add_event(t, &t->host, record, kind);
        for (size_t i = 0; kind == EBB_EVENT_STEP && i < t->gpus.count; i++)
            if (record->subject & ebb_gpu_bit((int)t->gpus.at[i]->ordinal))
                ebb_importer_add_event(t, t->gpus.at[i], record, kind);
    } else if (kind - EBB_RECORD_ON_DEVICE < EBB_EVENT_STEP) {
        ebb_importer_add_event(t, ebb_importer_gpu(t, *ebb_importer_current_gpu(t, record)), record,
                               kind - EBB_RECORD_ON_DEVICE);
    } else if (kind == EBB_RECORD_ACCESSES) {
        take_accesses(t, record, more, more_bytes / sizeof(uint64_t));
    } else if (kind == EBB_RECORD_PAGING) {
        take_paging(t, record);
    } else if (kind == EBB_RECORD_LOAN_EDGE) {
        ebb_importer_add_pin(t, record);
    } else if (kind == EBB_RECORD_PAUSE || kind == EBB_RECORD_RESUME || kind == EBB_RECORD_CHANGE) {
        ebb_importer_add_pause_record(t, record, more, more_bytes);
    } else if (kind == EBB_RECORD_NAME) {
        char *text = ebb_format("%.*s", (int)more_bytes, (const char *)more);
        ebb_map_put(&t->text_of_hash, record->subject, ebb_names_add(&t->texts, text));
        free(text);
    } else {
        ebb_importer_add_gpu_record(t, record, more, more_bytes);
    }
}

static void close_timeline(ebb_process_importer *t, ebb_device_importer *line,
                           uint64_t lost_events) {
    line->origin.lost_events = lost_events;
    if (line->id != EBB_NONE)
        ebb_write_timeline(t->tables->writer, line->id, &line->origin, line->ordinal);
    ebb_importer_finish_pauses(t, line);
    free(line->blocks.at);
    ebb_tree_free(&line->live);
    ebb_names_free(&line->names);
    ebb_map_free(&line->name_of_hash);
    ebb_map_free(&line->op_of_call);
    free(line->threads.at);
}

void ebb_process_importer_close(ebb_process_importer *t, uint64_t lost_events,
                                const ebb_link *link) {
    if (link)
        t->host.origin.link = *link;
    ebb_importer_finish_pins(t);
    ebb_importer_finish_gpus(t);
    close_timeline(t, &t->host, lost_events);
    EBB_EACH (line, t->gpus) {
        close_timeline(t, *line, lost_events);
        free(*line);
    }
    ebb_names_free(&t->texts);
    ebb_map_free(&t->text_of_hash);
    free(t->gpus.at);
    free(t->gpu_of_thread.at);
    free(t->edges.at);
}
