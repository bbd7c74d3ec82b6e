#include "lib/recorder/spool_writer.h"

#include "base/process.h"
#include "lib/recorder/memory_recording.h"
#include "lib/recorder/output_path.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FIRST_CHUNK_BYTES = 64 << 10, LARGEST_CHUNK_BYTES = 4 << 20 };

static struct {
    const char *directory; /* NULL for memory recordings */
    uint64_t page_bytes;
    int64_t pid, began_ns;
    ebb_rank rank;
    uint64_t output_id;
    _Atomic bool uses_recipes, has_chunks;
    pthread_key_t key;
    pthread_mutex_t lock; /* for the four below */
    ebb_spool_writer *unused;
    unsigned writer_count, chunk_count;
    ebb_spool_chunk *first;
} spool = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Under the spool's lock. */
static struct {
    ebb_checked_fd file;
    uint64_t size_bytes, max_bytes;
    _Atomic bool full;
} in_memory;

_Atomic ebb_spool_state ebb_the_spool_state;
_Atomic uint64_t ebb_the_spool_order;
_Atomic unsigned ebb_the_recording_id;
_Thread_local ebb_spool_writer *ebb_thread_writer __attribute__((tls_model("initial-exec")));

static void release_writer(void *used) {
    if (getpid() != spool.pid) /* a forked child, where the lock may never be released */
        return;
    pthread_mutex_lock(&spool.lock);
    ((ebb_spool_writer *)used)->next_unused = spool.unused;
    spool.unused = used;
    ebb_thread_writer = NULL;
    pthread_mutex_unlock(&spool.lock);
}

void ebb_spool_init(const char *directory, uint64_t page_bytes, int64_t began_ns) {
    spool.directory = directory;
    spool.page_bytes = page_bytes;
    spool.pid = getpid();
    spool.rank = ebb_own_rank();
    spool.began_ns = began_ns;
    pthread_key_create(&spool.key, release_writer);
}

bool ebb_spool_set_uses_recipes(void) {
    return !atomic_exchange(&spool.uses_recipes, true) && spool.has_chunks && getpid() == spool.pid;
}

ebb_status ebb_memory_recording_begin(uint64_t max_bytes, ebb_error *err) {
    ebb_checked_fd file;
    if (!ebb_checked_fd_adopt(&file, memfd_create("ebbtide-recording", MFD_CLOEXEC)))
        return ebb_fail(err, EBB_IO, "cannot create a memory recording: %s", strerror(errno));
    pthread_mutex_lock(&spool.lock);
    in_memory.file = file;
    in_memory.size_bytes = 0;
    in_memory.max_bytes = max_bytes;
    in_memory.full = false;
    ebb_the_recording_id++;
    ebb_the_spool_state = EBB_SPOOL_WRITING;
    pthread_mutex_unlock(&spool.lock);
    return EBB_OK;
}

bool ebb_memory_recording_is_full(void) {
    return in_memory.full;
}

unsigned ebb_memory_recording_id(void) {
    return ebb_the_recording_id;
}

uint64_t ebb_memory_recording_last_order(void) {
    return ebb_the_spool_order;
}

int ebb_memory_recording_dup(void) {
    return fcntl(ebb_checked_fd_get(&in_memory.file), F_DUPFD_CLOEXEC, 0);
}

/* Idle threads and forked children would keep the file, but they need not keep its pages. */
void ebb_memory_recording_end(void) {
    pthread_mutex_lock(&spool.lock);
    ebb_the_spool_state = EBB_SPOOL_FINISHED;
    ebb_the_recording_id++;
    fallocate(ebb_checked_fd_get(&in_memory.file), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
              (off_t)in_memory.size_bytes);
    ebb_checked_fd_close(&in_memory.file);
    pthread_mutex_unlock(&spool.lock);
}

/* Disk space is allocated first: a mapped write to a full disk would kill the program. */
static ebb_spool_chunk *map_chunk(int fd, uint64_t offset_bytes, size_t size_bytes) {
    errno = ebb_file_size_allowed(offset_bytes + size_bytes)
                ? posix_fallocate(fd, (off_t)offset_bytes, (off_t)size_bytes)
                : EFBIG;
    if (errno)
        return MAP_FAILED;
    return mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset_bytes);
}

static ebb_spool_chunk *map_in_memory(size_t size_bytes) {
    uint64_t offset_bytes = in_memory.size_bytes;
    in_memory.size_bytes += size_bytes;
    return in_memory.size_bytes > in_memory.max_bytes
               ? MAP_FAILED
               : map_chunk(ebb_checked_fd_get(&in_memory.file), offset_bytes, size_bytes);
}

static ebb_spool_chunk *map_in_spool(size_t size_bytes) {
    if (!spool.chunk_count)
        spool.output_id = ebb_register_output(spool.directory);
    char *path = ebb_format("%s/%d-%" PRId64 "-%u" EBB_SPOOL_SUFFIX, spool.directory, (int)getpid(),
                            spool.began_ns, spool.chunk_count++);
    int fd = ebb_move_off_stdio(open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    free(path);
    if (fd < 0)
        return MAP_FAILED;
    ebb_spool_chunk *chunk = map_chunk(fd, 0, size_bytes);
    int cause = errno;
    close(fd);
    errno = cause;
    return chunk;
}

static ebb_spool_chunk *make_chunk(size_t size_bytes) {
    ebb_spool_chunk *chunk = spool.directory ? map_in_spool(size_bytes) : map_in_memory(size_bytes);
    if (chunk == MAP_FAILED)
        return NULL;
#ifdef MADV_POPULATE_WRITE
    madvise(chunk, size_bytes, MADV_POPULATE_WRITE);
#endif
    chunk->pid = spool.pid;
    chunk->began_ns = spool.began_ns;
    chunk->alignment_bytes = EBB_ALIGNMENT;
    chunk->page_bytes = spool.page_bytes;
    chunk->is_first = !spool.first;
    chunk->size_bytes = size_bytes;
    chunk->output_id = spool.output_id;
    spool.has_chunks = true; /* before the next line, so that no change of that flag is missed */
    chunk->uses_recipes = spool.uses_recipes;
    chunk->rank = spool.rank;
    chunk->magic = EBB_SPOOL_MAGIC;
    return chunk;
}

static void next_chunk(ebb_spool_writer *w) {
    size_t size_bytes =
        w->chunk ? EBB_MIN(2 * w->chunk_bytes, LARGEST_CHUNK_BYTES) : FIRST_CHUNK_BYTES;
    ebb_spool_chunk *chunk = make_chunk(size_bytes);
    if (!chunk && !spool.directory) {
        in_memory.full = true;
        ebb_the_spool_state = EBB_SPOOL_FINISHED;
        return;
    }
    if (!chunk) {
        ebb_log("warning: recording stops here: cannot write in %s: %s", spool.directory,
                strerror(errno));
        ebb_the_spool_state = EBB_SPOOL_FAILED;
        return;
    }
    if (w->chunk) {
        w->next->packed = ebb_record_pack(EBB_RECORD_FULL, w->thread, 0);
        w->next->order = UINT64_MAX;
        if (w->chunk != spool.first)
            munmap(w->chunk, w->chunk_bytes);
    }
    if (!spool.first && spool.directory)
        spool.first = chunk;
    w->chunk = chunk;
    w->chunk_bytes = size_bytes;
    w->next = chunk->records;
    w->end = chunk->records + (size_bytes - sizeof *chunk) / sizeof(ebb_record) - 1;
}

static void reset_writer(ebb_spool_writer *w) {
    if (w->chunk)
        munmap(w->chunk, w->chunk_bytes);
    ebb_map_free(&w->named);
    *w = (ebb_spool_writer){.time_ns = w->time_ns,
                            .thread = w->thread,
                            .in_device_op = w->in_device_op,
                            .recording_id = ebb_the_recording_id};
}

static bool is_writable(void) {
    return spool.directory ? ebb_the_spool_state != EBB_SPOOL_FAILED
                           : in_memory.file.fd && !in_memory.full;
}

ebb_spool_writer *ebb_spool_reserve_slow(size_t count) {
    int saved_errno = errno;
    pthread_mutex_lock(&spool.lock);
    if (!ebb_thread_writer) {
        ebb_thread_writer = spool.unused ? spool.unused : EBB_NEW(ebb_spool_writer, 1);
        if (!spool.unused)
            ebb_thread_writer->thread = (uint16_t)spool.writer_count++;
        spool.unused = ebb_thread_writer->next_unused;
        pthread_setspecific(spool.key, ebb_thread_writer);
    }
    if (ebb_thread_writer->recording_id != ebb_the_recording_id)
        reset_writer(ebb_thread_writer);
    if (is_writable() && (size_t)(ebb_thread_writer->end - ebb_thread_writer->next) < count)
        next_chunk(ebb_thread_writer);
    if (ebb_the_spool_state == EBB_SPOOL_FAILED && spool.first)
        spool.first->lost_events++;
    ebb_spool_writer *w = is_writable() ? ebb_thread_writer : NULL;
    pthread_mutex_unlock(&spool.lock);
    errno = saved_errno;
    return w;
}

static ebb_spool_writer *reserve_payload(size_t size_bytes) {
    size_t count = 1 + ebb_divide_up(size_bytes, sizeof(ebb_record));
    ebb_spool_writer *w = ebb_spool_reserve(count);
    return !w && ebb_the_spool_state == EBB_SPOOL_FINISHED ? ebb_spool_reserve_slow(count) : w;
}

static void write_payload(ebb_spool_writer *w, unsigned kind, uint64_t subject, const void *payload,
                          size_t size_bytes) {
    memcpy(w->next + 1, payload, size_bytes);
    ebb_spool_put(w, kind, subject, size_bytes);
    w->next += ebb_divide_up(size_bytes, sizeof(ebb_record));
}

void ebb_spool_put_payload(unsigned kind, uint64_t subject, const void *payload,
                           size_t size_bytes) {
    ebb_spool_writer *w = reserve_payload(size_bytes);
    if (w)
        write_payload(w, kind, subject, payload, size_bytes);
}

/* The id is compared after reserving, which fixes the recording that the write goes to. */
void ebb_spool_put_payload_in(unsigned recording_id, unsigned kind, uint64_t subject,
                              const void *payload, size_t size_bytes) {
    ebb_spool_writer *w = reserve_payload(size_bytes);
    if (w && w->recording_id == recording_id)
        write_payload(w, kind, subject, payload, size_bytes);
}

void ebb_spool_put_packed_accesses(unsigned timeline, const ebb_access *accesses, size_t count) {
    uint64_t words[128];
    for (size_t done = 0, used; done < count && ebb_the_spool_state != EBB_SPOOL_FINISHED;
         done += used) {
        used = EBB_MIN(count - done, EBB_LENGTH(words));
        for (size_t i = 0; i < used; i++) {
            const ebb_access *access = &accesses[done + i];
            words[i] = (uint64_t)(uintptr_t)access->address << EBB_ACCESS_BITS |
                       (ebb_mode_reads(access->mode) ? EBB_ACCESS_READS : 0) |
                       (access->mode & EBB_WRITE ? EBB_ACCESS_WRITES : 0) |
                       (access->mode == EBB_SIDE_EFFECT ? EBB_ACCESS_SIDE_EFFECT : 0);
        }
        ebb_spool_put_payload(EBB_RECORD_ACCESSES, timeline, words, used * sizeof *words);
    }
}

void ebb_spool_put_new_name(const char *name, uint64_t hash, size_t max_bytes) {
    if (ebb_the_spool_state == EBB_SPOOL_FAILED)
        return;
    ebb_spool_put_payload(EBB_RECORD_NAME, hash, name, strnlen(name, max_bytes));
    if (ebb_thread_writer)
        ebb_map_put(&ebb_thread_writer->named, hash, 1);
}
