#include "record/recorder.h"

#include "base/process.h"
#include "formats/spool_layout.h"
#include "trace/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FIRST_CHUNK_BYTES = 64 << 10, LARGEST_CHUNK_BYTES = 4 << 20 };

/* One thread's place in the spool. When the thread ends, the next new one takes it over. */
typedef struct pen {
    ebb_record *next, *end; /* one record is kept past the end, to say that the chunk is full */
    ebb_chunk *chunk;
    size_t chunk_bytes;
    int64_t time_ns;
    uint16_t thread;
    ebb_map named; /* the hashes whose text it has written */
    struct pen *spare;
} pen;

static struct {
    char *directory;
    uint64_t page_bytes, step_limit;
    int64_t pid, began_ns;
    pthread_key_t key;
    pthread_mutex_t lock; /* for the four below */
    pen *spare;
    unsigned pen_count, chunk_count;
    ebb_chunk *first;
    _Atomic enum { WRITING, FINISHED, FAILED } state;
    _Atomic uint64_t order, steps;
} recorder = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local pen *own_pen __attribute__((tls_model("initial-exec")));

static void return_pen(void *used) {
    if (getpid() != recorder.pid) /* a forked child, where the lock may be held for good */
        return;
    pthread_mutex_lock(&recorder.lock);
    ((pen *)used)->spare = recorder.spare;
    recorder.spare = used;
    own_pen = NULL;
    pthread_mutex_unlock(&recorder.lock);
}

void ebb_recorder_start(const char *directory, uint64_t steps, uint64_t page_bytes) {
    recorder.directory = ebb_format("%s", directory);
    recorder.page_bytes = page_bytes;
    recorder.step_limit = steps;
    recorder.pid = getpid();
    recorder.began_ns = ebb_now_ns();
    pthread_key_create(&recorder.key, return_pen);
}

/* The disk space is taken first: a mapped write to a full disk would kill the program. */
static ebb_chunk *make_chunk(size_t size_bytes) {
    if (!ebb_file_may_reach(size_bytes)) {
        errno = EFBIG;
        return NULL;
    }
    char *path = ebb_format("%s/%d-%" PRId64 "-%u" EBB_SPOOL_SUFFIX, recorder.directory,
                            (int)getpid(), recorder.began_ns, recorder.chunk_count++);
    int fd = ebb_own_descriptor(open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    free(path);
    if (fd < 0)
        return NULL;
    int cause = posix_fallocate(fd, 0, (off_t)size_bytes);
    ebb_chunk *chunk =
        cause ? MAP_FAILED : mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    cause = cause ? cause : errno;
    close(fd);
    errno = cause;
    if (chunk == MAP_FAILED)
        return NULL;
#ifdef MADV_POPULATE_WRITE
    madvise(chunk, size_bytes, MADV_POPULATE_WRITE);
#endif
    chunk->pid = recorder.pid;
    chunk->began_ns = recorder.began_ns;
    chunk->alignment_bytes = EBB_ALIGNMENT;
    chunk->page_bytes = recorder.page_bytes;
    chunk->is_first = !recorder.first;
    chunk->magic = EBB_SPOOL_MAGIC;
    return chunk;
}

static void turn_page(pen *p) {
    size_t size_bytes =
        p->chunk ? EBB_MIN(2 * p->chunk_bytes, LARGEST_CHUNK_BYTES) : FIRST_CHUNK_BYTES;
    ebb_chunk *chunk = make_chunk(size_bytes);
    if (!chunk) {
        ebb_say("warning: recording stops here: cannot write in %s: %s", recorder.directory,
                strerror(errno));
        recorder.state = FAILED;
        return;
    }
    if (p->chunk) {
        p->next->packed = ebb_record_pack(EBB_RECORD_FULL, p->thread, 0);
        p->next->order = UINT64_MAX;
        if (p->chunk != recorder.first)
            munmap(p->chunk, p->chunk_bytes);
    }
    if (!recorder.first)
        recorder.first = chunk;
    p->chunk = chunk;
    p->chunk_bytes = size_bytes;
    p->next = chunk->records;
    p->end = chunk->records + (size_bytes - sizeof *chunk) / sizeof(ebb_record) - 1;
}

static pen *find_room(size_t count) {
    int saved_errno = errno;
    pthread_mutex_lock(&recorder.lock);
    if (!own_pen) {
        own_pen = recorder.spare ? recorder.spare : EBB_NEW(pen, 1);
        if (!recorder.spare)
            own_pen->thread = (uint16_t)recorder.pen_count++;
        recorder.spare = own_pen->spare;
        pthread_setspecific(recorder.key, own_pen);
    }
    if (recorder.state == WRITING && (size_t)(own_pen->end - own_pen->next) < count)
        turn_page(own_pen);
    if (recorder.state == FAILED && recorder.first)
        recorder.first->lost_events++;
    pthread_mutex_unlock(&recorder.lock);
    errno = saved_errno;
    return recorder.state == WRITING ? own_pen : NULL;
}

/* The thread's pen, with room for so many records; NULL once recording has stopped. */
static inline pen *pen_for(size_t count) {
    pen *p = own_pen;
    if (recorder.state == WRITING && p && (size_t)(p->end - p->next) >= count)
        return p;
    return recorder.state == FINISHED ? NULL : find_room(count);
}

static inline void put(pen *p, unsigned kind, uint64_t subject, uint64_t value) {
    ebb_record *record = p->next++;
    record->time_ns = p->time_ns;
    record->subject = subject;
    record->packed = ebb_record_pack(kind, p->thread, value);
    uint64_t order = atomic_fetch_add_explicit(&recorder.order, 1, memory_order_relaxed) + 1;
    atomic_store_explicit(&record->order, order, memory_order_release);
}

static inline void put_now(unsigned kind, uint64_t subject, uint64_t value) {
    pen *p = pen_for(1);
    if (!p)
        return;
    p->time_ns = ebb_now_ns();
    put(p, kind, subject, value);
}

void ebb_record_alloc(const void *address, uint64_t size_bytes) {
    put_now(EBB_EVENT_ALLOC, (uintptr_t)address, size_bytes);
}

void ebb_record_free(const void *address) {
    put_now(EBB_EVENT_FREE, (uintptr_t)address, 0);
}

static void put_name(const char *name, uint64_t hash) {
    size_t length = strnlen(name, EBB_NAME_BYTES);
    size_t records = ebb_divide_up(length, sizeof(ebb_record));
    pen *p = pen_for(1 + records);
    if (!p)
        return;
    memcpy(p->next + 1, name, length);
    put(p, EBB_RECORD_NAME, hash, length);
    p->next += records;
    ebb_map_put(&p->named, hash, 1);
}

void ebb_record_op(const char *name, uint64_t name_hash, const ebb_access *accesses, size_t count) {
    if (recorder.state == WRITING &&
        (!own_pen || ebb_map_get(&own_pen->named, name_hash) == EBB_NONE))
        put_name(name, name_hash);
    put_now(EBB_EVENT_OP, name_hash, 0);
    ebb_record_accesses(accesses, count);
}

void ebb_record_accesses(const ebb_access *accesses, size_t count) {
    for (size_t i = 0; i < count; i++) {
        pen *p = pen_for(2);
        if (p && accesses[i].mode != EBB_WRITE)
            put(p, EBB_EVENT_READ, (uintptr_t)accesses[i].address, 0);
        if (p && (accesses[i].mode & EBB_WRITE))
            put(p, EBB_EVENT_WRITE, (uintptr_t)accesses[i].address, 0);
    }
}

void ebb_record_op_end(void) {
    put_now(EBB_EVENT_OP_END, 0, 0);
}

void ebb_record_step(void) {
    put_now(EBB_EVENT_STEP, 0, 0);
    if (++recorder.steps == recorder.step_limit)
        recorder.state = FINISHED;
}
