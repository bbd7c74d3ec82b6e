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

enum { WAIT_US = 5000, MOST_WAITS = 1000 };

typedef struct {
    const ebb_spool_chunk *chunk;
    size_t size_bytes;
    const ebb_record *next, *end;
} cursor;

typedef struct {
    int64_t pid, began_ns;
    uint64_t order; /* of the last record written */
    uint64_t lost_events;
    EBB_VEC(cursor) cursors;   /* the chunks that may hold more */
    EBB_VEC(cursor) exhausted; /* at most the first, whose count of lost events may still rise */
    ebb_process_importer timelines;
    uint64_t last_order;       /* that is wanted */
    ebb_record_visitor *visit; /* in place of the timelines, if given */
    void *context;
} process;

struct ebb_spool_importer {
    const char *directory;
    ebb_names files; /* already opened */
    EBB_VEC(process) processes;
    ebb_spool_output tables;
    uint64_t destination;
    const ebb_spool_prefix *part; /* the only one whose chunks it is opening, or NULL */
};

ebb_spool_importer *ebb_spool_importer_open(const char *directory, ebb_trace_writer *writer) {
    ebb_spool_importer *folder = EBB_NEW(ebb_spool_importer, 1);
    *folder = (ebb_spool_importer){directory, .tables = {writer, .epoch_ns = INT64_MAX}};
    return folder;
}

void ebb_spool_importer_select(ebb_spool_importer *folder, uint64_t destination) {
    folder->destination = destination;
}

static void fail_to_read(ebb_spool_importer *folder, const char *file) {
    ebb_db *db = &folder->tables.writer->db;
    if (db->status == EBB_OK)
        db->status = ebb_fail(&db->err, EBB_IO, "cannot read %s/%s: %s", folder->directory, file,
                              strerror(errno));
}

static process *process_of(ebb_spool_importer *folder, const ebb_spool_chunk *chunk) {
    EBB_EACH (known, folder->processes)
        if (known->pid == chunk->pid && known->began_ns == chunk->began_ns)
            return known;
    process fresh = {.pid = chunk->pid,
                     .began_ns = chunk->began_ns,
                     .last_order = folder->part ? folder->part->order : UINT64_MAX};
    ebb_process_importer_open(&fresh.timelines, &folder->tables, chunk);
    EBB_PUSH(folder->processes, fresh);
    if (!folder->tables.timeline_count)
        folder->tables.epoch_ns = EBB_MIN(folder->tables.epoch_ns, chunk->began_ns);
    return &folder->processes.at[folder->processes.count - 1];
}

static void add_chunk(ebb_spool_importer *folder, const ebb_spool_chunk *chunk, size_t size_bytes) {
    process *owner = process_of(folder, chunk);
    EBB_PUSH(owner->cursors, {chunk, size_bytes, chunk->records,
                              chunk->records + (size_bytes - sizeof *chunk) / sizeof(ebb_record)});
}

/* A chunk that its thread is still making is left for next time. */
static void open_chunk(ebb_spool_importer *folder, int directory, const char *file) {
    struct stat info = {0};
    int fd = openat(directory, file, O_RDONLY | O_CLOEXEC);
    if (fd < 0 ? errno != ENOENT : fstat(fd, &info) != 0)
        fail_to_read(folder, file);
    size_t size_bytes = (size_t)info.st_size;
    ebb_spool_chunk *chunk = NULL;
    if (size_bytes > sizeof *chunk)
        chunk = mmap(NULL, size_bytes, PROT_READ, MAP_SHARED, fd, 0);
    if (chunk == MAP_FAILED) {
        fail_to_read(folder, file);
    } else if (chunk && chunk->magic == EBB_SPOOL_MAGIC) {
        ebb_names_add(&folder->files, file);
        if (!folder->destination || folder->destination == chunk->output_id)
            add_chunk(folder, chunk, size_bytes);
        else
            munmap(chunk, size_bytes);
    } else if (chunk) {
        munmap(chunk, size_bytes);
    }
    if (fd >= 0)
        close(fd);
}

static void open_new_chunks(ebb_spool_importer *folder) {
    DIR *directory = opendir(folder->directory);
    if (!directory) {
        fail_to_read(folder, "");
        return;
    }
    char prefix[48] = "";
    if (folder->part)
        snprintf(prefix, sizeof prefix, "%" PRId64 "-%" PRId64 "-", folder->part->pid,
                 folder->part->began_ns);
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (strstr(entry->d_name, EBB_SPOOL_SUFFIX) &&
            strncmp(entry->d_name, prefix, strlen(prefix)) == 0 &&
            ebb_names_find(&folder->files, entry->d_name) == EBB_NONE)
            open_chunk(folder, dirfd(directory), entry->d_name);
    closedir(directory);
}

static uint64_t next_order(const cursor *c) {
    return c->next < c->end ? c->next->order : 0;
}

static void take_record(process *p, cursor *c) {
    const ebb_record *record = c->next++;
    size_t more_bytes = ebb_record_kind(record) >= EBB_RECORD_NAME ? ebb_record_value(record) : 0;
    more_bytes = EBB_MIN(more_bytes, (size_t)(c->end - c->next) * sizeof *record);
    p->order = record->order;
    if (p->visit)
        p->visit(p->context, record, c->next, more_bytes);
    else
        ebb_process_importer_add(&p->timelines, record, c->next, more_bytes);
    c->next += ebb_divide_up(more_bytes, sizeof *record);
}

static void close_chunk(process *p, const cursor *c) {
    p->lost_events += c->chunk->lost_events;
    munmap((void *)c->chunk, c->size_bytes);
}

/* The chunk whose next record comes first, if any has one. Full chunks are closed on the way. */
static cursor *earliest(process *p) {
    for (size_t i = p->cursors.count; i-- > 0;) {
        cursor *c = &p->cursors.at[i];
        if (!next_order(c) || ebb_record_kind(c->next) != EBB_RECORD_FULL)
            continue;
        if (c->chunk->is_first)
            EBB_PUSH(p->exhausted, *c);
        else
            close_chunk(p, c);
        *c = p->cursors.at[--p->cursors.count];
    }
    cursor *best = NULL;
    EBB_EACH (c, p->cursors)
        if (next_order(c) && (!best || next_order(c) < next_order(best)))
            best = c;
    return best;
}

static bool is_ready(const cursor *c, uint64_t order) {
    return next_order(c) == order && ebb_record_kind(c->next) != EBB_RECORD_FULL;
}

/* A number that was taken and not yet written holds the rest back, until the program has ended. */
static void merge(process *p, bool ended) {
    for (cursor *c;
         p->order < p->last_order && (c = earliest(p)) && (ended || is_ready(c, p->order + 1));)
        do
            take_record(p, c);
        while (p->order < p->last_order && is_ready(c, p->order + 1));
}

void ebb_spool_importer_poll(ebb_spool_importer *folder) {
    open_new_chunks(folder);
    EBB_EACH (p, folder->processes)
        merge(p, false);
}

static void open_part(ebb_spool_importer *folder, const ebb_spool_prefix *part) {
    folder->part = part;
    folder->directory = part->directory;
    if (part->order)
        open_new_chunks(folder);
}

/* Its chunks were all there when the process named its last record, but a thread may have taken a
 * number and not yet written. */
static void merge_part(ebb_spool_importer *folder, const ebb_spool_prefix *part) {
    process *found = NULL;
    EBB_EACH (p, folder->processes)
        found = p->pid == part->pid && p->began_ns == part->began_ns ? p : found;
    for (int waits = 0; found && found->order < part->order && waits < MOST_WAITS; waits++) {
        if (waits)
            usleep(WAIT_US);
        merge(found, false);
    }
    ebb_db *db = &folder->tables.writer->db;
    if ((found ? found->order : 0) < part->order && db->status == EBB_OK)
        db->status = ebb_fail(&db->err, EBB_IO,
                              "%s lacks records of process %" PRId64 ", which may have ended",
                              part->directory, part->pid);
    if (found)
        found->last_order = found->order;
}

ebb_spool_importer *ebb_spool_importer_open_prefixes(const ebb_spool_prefix *parts, size_t count,
                                                     ebb_trace_writer *writer) {
    ebb_spool_importer *folder = ebb_spool_importer_open(NULL, writer);
    for (size_t i = 0; i < count; i++)
        open_part(folder, &parts[i]);
    for (size_t i = 0; i < count; i++)
        merge_part(folder, &parts[i]);
    return folder;
}

bool ebb_spool_importer_has_gpu(const ebb_spool_importer *folder) {
    EBB_EACH (p, folder->processes)
        if (ebb_process_importer_has_gpu(&p->timelines))
            return true;
    return false;
}

static void store_command(ebb_spool_importer *folder) {
    char *command = ebb_spool_read_file(folder->directory, EBB_SPOOL_COMMAND);
    ebb_db_set_meta(&folder->tables.writer->db, "command", command);
    free(command);
}

static void close_processes(ebb_spool_importer *folder, const ebb_link *link) {
    EBB_EACH (p, folder->processes) {
        merge(p, true);
        EBB_EACH (c, p->cursors)
            close_chunk(p, c);
        EBB_EACH (c, p->exhausted)
            close_chunk(p, c);
        ebb_process_importer_close(&p->timelines, p->lost_events, link);
        free(p->cursors.at);
        free(p->exhausted.at);
    }
    ebb_names_free(&folder->files);
    free(folder->processes.at);
}

uint64_t ebb_spool_importer_close(ebb_spool_importer *folder, const ebb_link *link,
                                  const char *ending) {
    if (folder->directory && !folder->part)
        open_new_chunks(folder);
    close_processes(folder, link);
    ebb_trace_writer_flush(folder->tables.writer);
    if (folder->directory)
        store_command(folder);
    ebb_db_set_meta(&folder->tables.writer->db, "ending", ending);
    uint64_t event_count = folder->tables.event_count;
    free(folder);
    return event_count;
}

ebb_status ebb_spool_walk(const ebb_spool_prefix *part, ebb_record_visitor *visit, void *context,
                          ebb_error *err) {
    ebb_trace_writer failures = {0}; /* no row is written */
    ebb_spool_importer *folder = ebb_spool_importer_open(NULL, &failures);
    open_part(folder, part);
    EBB_EACH (p, folder->processes) {
        p->visit = visit;
        p->context = context;
    }
    merge_part(folder, part);
    close_processes(folder, NULL);
    free(folder);
    *err = failures.db.err;
    return failures.db.status;
}

void ebb_import_memory_recording(int fd, uint64_t last_order, ebb_trace_writer *writer) {
    ebb_spool_importer *folder = ebb_spool_importer_open(NULL, writer);
    off_t end = lseek(fd, 0, SEEK_END);
    ebb_spool_chunk head;
    for (off_t at = 0;
         pread(fd, &head, sizeof head, at) == sizeof head && head.magic == EBB_SPOOL_MAGIC &&
         head.size_bytes > sizeof head && head.size_bytes <= (uint64_t)(end - at);
         at += (off_t)head.size_bytes) {
        const ebb_spool_chunk *chunk = mmap(NULL, head.size_bytes, PROT_READ, MAP_SHARED, fd, at);
        if (chunk == MAP_FAILED)
            ebb_exit_out_of_memory();
        add_chunk(folder, chunk, head.size_bytes);
    }
    EBB_EACH (p, folder->processes) {
        for (cursor *c; (c = earliest(p)) && next_order(c) <= last_order;)
            take_record(p, c);
        EBB_EACH (c, p->cursors)
            c->end = c->next;
    }
    ebb_spool_importer_close(folder, NULL, NULL);
}

void ebb_spool_recover(const char *directory, ebb_trace_writer *writer) {
    ebb_db *db = &writer->db;
    if (ebb_spool_is_partly_removed(directory) && db->status == EBB_OK)
        db->status = ebb_fail(&db->err, EBB_BAD_INPUT,
                              "%s is partly removed, its recording having been stored or discarded",
                              directory);
    ebb_spool_importer *folder = ebb_spool_importer_open(directory, writer);
    if (!ebb_spool_importer_close(folder, NULL, "recovered from a spool") && db->status == EBB_OK)
        db->status = ebb_fail(&db->err, EBB_BAD_INPUT,
                              "%s is a directory, and not a spool with events in it", directory);
}
