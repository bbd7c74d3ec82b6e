#include "tool/import/spool/importer.h"

#include "tool/import/spool/directory.h"
#include "tool/import/spool/process_importer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WAIT_US = 5000, MAX_WAITS = 1000 };

typedef struct {
    const ebb_spool_chunk *chunk;
    size_t size_bytes;
    const ebb_record *next, *end;
} chunk_cursor;

typedef struct {
    int64_t pid, began_ns;
    uint64_t order; /* of the last record imported */
    uint64_t lost_events;
    EBB_VEC(chunk_cursor) cursors; /* the chunks that may have more records */
    /* Only the first chunk, whose count of lost events may still rise. */
    EBB_VEC(chunk_cursor) exhausted;
    ebb_process_importer rows;
    uint64_t last_order;       /* the last record to import */
    ebb_record_visitor *visit; /* if set, called instead of writing rows */
    void *context;
} spooled_process;

struct ebb_spool_importer {
    const char *directory;
    ebb_names files; /* already opened */
    EBB_VEC(spooled_process) processes;
    ebb_spool_output output;
    uint64_t output_id;
    const ebb_spool_prefix *prefix; /* if set, only this process's chunks are opened */
};

ebb_spool_importer *ebb_spool_importer_open(const char *directory, ebb_trace_writer *writer) {
    ebb_spool_importer *importer = EBB_NEW(ebb_spool_importer, 1);
    *importer = (ebb_spool_importer){directory, .output = {writer, .epoch_ns = INT64_MAX}};
    return importer;
}

void ebb_spool_importer_select(ebb_spool_importer *importer, uint64_t output_id) {
    importer->output_id = output_id;
}

static void fail_read(ebb_spool_importer *importer, const char *file) {
    ebb_db *db = &importer->output.writer->db;
    if (db->status == EBB_OK)
        db->status = ebb_fail(&db->err, EBB_IO, "cannot read %s/%s: %s", importer->directory, file,
                              strerror(errno));
}

static spooled_process *process_of(ebb_spool_importer *importer, const ebb_spool_chunk *chunk) {
    EBB_EACH (known, importer->processes)
        if (known->pid == chunk->pid && known->began_ns == chunk->began_ns)
            return known;
    spooled_process fresh = {.pid = chunk->pid,
                             .began_ns = chunk->began_ns,
                             .last_order = importer->prefix ? importer->prefix->order : UINT64_MAX};
    ebb_process_importer_open(&fresh.rows, &importer->output, chunk);
    EBB_PUSH(importer->processes, fresh);
    if (!importer->output.timeline_count)
        importer->output.epoch_ns = EBB_MIN(importer->output.epoch_ns, chunk->began_ns);
    return &importer->processes.at[importer->processes.count - 1];
}

static void add_chunk(ebb_spool_importer *importer, const ebb_spool_chunk *chunk,
                      size_t size_bytes) {
    spooled_process *owner = process_of(importer, chunk);
    EBB_PUSH(owner->cursors, {chunk, size_bytes, chunk->records,
                              chunk->records + (size_bytes - sizeof *chunk) / sizeof(ebb_record)});
}

/* A chunk that is still being created is left for the next poll. */
static void open_chunk(ebb_spool_importer *importer, int directory, const char *file) {
    struct stat info = {0};
    int fd = openat(directory, file, O_RDONLY | O_CLOEXEC);
    if (fd < 0 ? errno != ENOENT : fstat(fd, &info) != 0)
        fail_read(importer, file);
    size_t size_bytes = (size_t)info.st_size;
    ebb_spool_chunk *chunk = NULL;
    if (size_bytes > sizeof *chunk)
        chunk = mmap(NULL, size_bytes, PROT_READ, MAP_SHARED, fd, 0);
    if (chunk == MAP_FAILED) {
        fail_read(importer, file);
    } else if (chunk && chunk->magic == EBB_SPOOL_MAGIC) {
        ebb_names_add(&importer->files, file);
        if (!importer->output_id || importer->output_id == chunk->output_id)
            add_chunk(importer, chunk, size_bytes);
        else
            munmap(chunk, size_bytes);
    } else if (chunk) {
        munmap(chunk, size_bytes);
    }
    if (fd >= 0)
        close(fd);
}

static void open_new_chunks(ebb_spool_importer *importer) {
    DIR *directory = opendir(importer->directory);
    if (!directory) {
        fail_read(importer, "");
        return;
    }
    char name_prefix[48] = "";
    if (importer->prefix)
        snprintf(name_prefix, sizeof name_prefix, "%" PRId64 "-%" PRId64 "-", importer->prefix->pid,
                 importer->prefix->began_ns);
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (strstr(entry->d_name, EBB_SPOOL_SUFFIX) &&
            strncmp(entry->d_name, name_prefix, strlen(name_prefix)) == 0 &&
            ebb_names_find(&importer->files, entry->d_name) == EBB_NONE)
            open_chunk(importer, dirfd(directory), entry->d_name);
    closedir(directory);
}

static uint64_t next_order(const chunk_cursor *c) {
    return c->next < c->end ? c->next->order : 0;
}

static void import_record(spooled_process *p, chunk_cursor *c) {
    const ebb_record *record = c->next++;
    size_t payload_bytes =
        ebb_record_kind(record) >= EBB_RECORD_NAME ? ebb_record_value(record) : 0;
    payload_bytes = EBB_MIN(payload_bytes, (size_t)(c->end - c->next) * sizeof *record);
    p->order = record->order;
    if (p->visit)
        p->visit(p->context, record, c->next, payload_bytes);
    else
        ebb_process_importer_add(&p->rows, record, c->next, payload_bytes);
    c->next += ebb_divide_up(payload_bytes, sizeof *record);
}

static void close_chunk(spooled_process *p, const chunk_cursor *c) {
    p->lost_events += c->chunk->lost_events;
    munmap((void *)c->chunk, c->size_bytes);
}

/* The chunk with the lowest next sequence number, or NULL. Also closes chunks that are finished. */
static chunk_cursor *earliest_cursor(spooled_process *p) {
    for (size_t i = p->cursors.count; i-- > 0;) {
        chunk_cursor *c = &p->cursors.at[i];
        if (!next_order(c) || ebb_record_kind(c->next) != EBB_RECORD_FULL)
            continue;
        if (c->chunk->is_first)
            EBB_PUSH(p->exhausted, *c);
        else
            close_chunk(p, c);
        *c = p->cursors.at[--p->cursors.count];
    }
    chunk_cursor *best = NULL;
    EBB_EACH (c, p->cursors)
        if (next_order(c) && (!best || next_order(c) < next_order(best)))
            best = c;
    return best;
}

static bool is_ready(const chunk_cursor *c, uint64_t order) {
    return next_order(c) == order && ebb_record_kind(c->next) != EBB_RECORD_FULL;
}

/* Stops at a sequence number that is reserved but not yet written, unless the program has ended. */
static void merge(spooled_process *p, bool ended) {
    for (chunk_cursor *c; p->order < p->last_order && (c = earliest_cursor(p)) &&
                          (ended || is_ready(c, p->order + 1));)
        do
            import_record(p, c);
        while (p->order < p->last_order && is_ready(c, p->order + 1));
}

void ebb_spool_importer_poll(ebb_spool_importer *importer) {
    open_new_chunks(importer);
    EBB_EACH (p, importer->processes)
        merge(p, false);
}

static void open_prefix(ebb_spool_importer *importer, const ebb_spool_prefix *prefix) {
    importer->prefix = prefix;
    importer->directory = prefix->directory;
    if (prefix->order)
        open_new_chunks(importer);
}

/* All the chunks existed when the process reported the prefix's end, but a thread may have reserved
 * a sequence number and not yet written its record. */
static void merge_prefix(ebb_spool_importer *importer, const ebb_spool_prefix *prefix) {
    spooled_process *found = NULL;
    EBB_EACH (p, importer->processes)
        found = p->pid == prefix->pid && p->began_ns == prefix->began_ns ? p : found;
    for (int waits = 0; found && found->order < prefix->order && waits < MAX_WAITS; waits++) {
        if (waits)
            usleep(WAIT_US);
        merge(found, false);
    }
    ebb_db *db = &importer->output.writer->db;
    if ((found ? found->order : 0) < prefix->order && db->status == EBB_OK)
        db->status = ebb_fail(&db->err, EBB_IO,
                              "%s is missing records of process %" PRId64 "; has it exited?",
                              prefix->directory, prefix->pid);
    if (found)
        found->last_order = found->order;
}

ebb_spool_importer *ebb_spool_importer_open_prefixes(const ebb_spool_prefix *prefixes, size_t count,
                                                     ebb_trace_writer *writer) {
    ebb_spool_importer *importer = ebb_spool_importer_open(NULL, writer);
    for (size_t i = 0; i < count; i++)
        open_prefix(importer, &prefixes[i]);
    for (size_t i = 0; i < count; i++)
        merge_prefix(importer, &prefixes[i]);
    return importer;
}

bool ebb_spool_importer_has_gpu(const ebb_spool_importer *importer) {
    EBB_EACH (p, importer->processes)
        if (ebb_process_importer_has_gpu(&p->rows))
            return true;
    return false;
}

static void store_command(ebb_spool_importer *importer) {
    char *command = ebb_spool_read_file(importer->directory, EBB_SPOOL_COMMAND);
    ebb_db_set_meta(&importer->output.writer->db, "command", command);
    free(command);
}

static void close_processes(ebb_spool_importer *importer, const ebb_link *link) {
    EBB_EACH (p, importer->processes) {
        merge(p, true);
        EBB_EACH (c, p->cursors)
            close_chunk(p, c);
        EBB_EACH (c, p->exhausted)
            close_chunk(p, c);
        ebb_process_importer_close(&p->rows, p->lost_events, link);
        free(p->cursors.at);
        free(p->exhausted.at);
    }
    ebb_names_free(&importer->files);
    free(importer->processes.at);
}

uint64_t ebb_spool_importer_close(ebb_spool_importer *importer, const ebb_link *link,
                                  const char *ending, ebb_budget_failure *failure) {
    if (importer->directory && !importer->prefix)
        open_new_chunks(importer);
    close_processes(importer, link);
    ebb_trace_writer_flush(importer->output.writer);
    if (importer->directory)
        store_command(importer);
    ebb_db_set_meta(&importer->output.writer->db, "ending", ending);
    if (failure)
        *failure = importer->output.failure;
    uint64_t event_count = importer->output.event_count;
    free(importer);
    return event_count;
}

ebb_status ebb_spool_walk(const ebb_spool_prefix *prefix, ebb_record_visitor *visit, void *context,
                          ebb_error *err) {
    ebb_trace_writer failures = {0}; /* no row is written */
    ebb_spool_importer *importer = ebb_spool_importer_open(NULL, &failures);
    open_prefix(importer, prefix);
    EBB_EACH (p, importer->processes) {
        p->visit = visit;
        p->context = context;
    }
    merge_prefix(importer, prefix);
    close_processes(importer, NULL);
    free(importer);
    *err = failures.db.err;
    return failures.db.status;
}

void ebb_import_memory_recording(int fd, uint64_t last_order, ebb_trace_writer *writer) {
    ebb_spool_importer *importer = ebb_spool_importer_open(NULL, writer);
    off_t end = lseek(fd, 0, SEEK_END);
    ebb_spool_chunk head;
    for (off_t at = 0;
         pread(fd, &head, sizeof head, at) == sizeof head && head.magic == EBB_SPOOL_MAGIC &&
         head.size_bytes > sizeof head && head.size_bytes <= (uint64_t)(end - at);
         at += (off_t)head.size_bytes) {
        const ebb_spool_chunk *chunk = mmap(NULL, head.size_bytes, PROT_READ, MAP_SHARED, fd, at);
        if (chunk == MAP_FAILED)
            ebb_exit_out_of_memory();
        add_chunk(importer, chunk, head.size_bytes);
    }
    EBB_EACH (p, importer->processes) {
        for (chunk_cursor *c; (c = earliest_cursor(p)) && next_order(c) <= last_order;)
            import_record(p, c);
        EBB_EACH (c, p->cursors)
            c->end = c->next;
    }
    ebb_spool_importer_close(importer, NULL, NULL, NULL);
}

void ebb_spool_recover(const char *directory, ebb_trace_writer *writer) {
    ebb_db *db = &writer->db;
    if (ebb_spool_is_partly_removed(directory) && db->status == EBB_OK)
        db->status = ebb_fail(&db->err, EBB_BAD_INPUT,
                              "%s is partly removed: its recording was already saved or discarded",
                              directory);
    ebb_spool_importer *importer = ebb_spool_importer_open(directory, writer);
    if (!ebb_spool_importer_close(importer, NULL, "recovered from a spool", NULL) &&
        db->status == EBB_OK)
        db->status = ebb_fail(&db->err, EBB_BAD_INPUT,
                              "%s is a directory, and not a spool with events in it", directory);
}
