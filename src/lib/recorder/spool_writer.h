/* Appends records to the spool, or to a memory recording. Each thread has its own writer and chunk,
 * so appending takes no lock. Private to the recorder. */
#ifndef EBB_LIB_RECORDER_SPOOL_WRITER_H
#define EBB_LIB_RECORDER_SPOOL_WRITER_H

#include "base/alloc.h"
#include "base/hash_map.h"
#include "ebbtide/ebbtide.h"
#include "protocol/events.h"
#include "protocol/gpu.h"
#include "protocol/spool_format.h"

#include <stdbool.h>

/* One thread's position in the spool. When the thread exits, a new thread reuses it. */
typedef struct ebb_spool_writer {
    ebb_record *next, *end; /* one record is reserved past the end, for EBB_RECORD_FULL */
    ebb_spool_chunk *chunk;
    size_t chunk_bytes;
    int64_t time_ns;
    uint16_t thread;
    int gpu;         /* that its records are for; initially 0 */
    uint32_t stream; /* of its last block there */
    ebb_gpu_set in_device_op;
    ebb_map named;         /* the hashes whose text it has written */
    unsigned recording_id; /* that its chunk and names belong to */
    struct ebb_spool_writer *next_unused;
} ebb_spool_writer;

/* After the step limit is reached, only pending CUPTI records are written. */
typedef enum { EBB_SPOOL_WRITING, EBB_SPOOL_FINISHED, EBB_SPOOL_FAILED } ebb_spool_state;

extern _Atomic ebb_spool_state ebb_the_spool_state;
extern _Atomic uint64_t ebb_the_spool_order;
extern _Atomic unsigned ebb_the_recording_id; /* of the memory recording; 0 for a spool */
extern _Thread_local ebb_spool_writer *ebb_thread_writer __attribute__((tls_model("initial-exec")));

/* Call once. Borrows the directory, which is NULL for memory recordings. */
void ebb_spool_init(const char *directory, uint64_t page_bytes, int64_t began_ns);

/* Every chunk that is made from now on says so. Returns whether an earlier one does not.
 * May be called before ebb_spool_init. */
bool ebb_spool_set_uses_recipes(void);

/* The thread's writer, with room for `count` records; NULL once writing has failed. */
ebb_spool_writer *ebb_spool_reserve_slow(size_t count);

/* The same, but NULL once the recording has finished too. */
static inline ebb_spool_writer *ebb_spool_reserve(size_t count) {
    ebb_spool_writer *w = ebb_thread_writer;
    if (ebb_the_spool_state == EBB_SPOOL_WRITING && w && w->recording_id == ebb_the_recording_id &&
        (size_t)(w->end - w->next) >= count)
        return w;
    return ebb_the_spool_state == EBB_SPOOL_FINISHED ? NULL : ebb_spool_reserve_slow(count);
}

static inline void ebb_spool_put(ebb_spool_writer *w, unsigned kind, uint64_t subject,
                                 uint64_t value) {
    ebb_record *record = w->next++;
    record->time_ns = w->time_ns;
    record->subject = subject;
    record->packed = ebb_record_pack(kind, w->thread, value);
    uint64_t order = atomic_fetch_add_explicit(&ebb_the_spool_order, 1, memory_order_relaxed) + 1;
    atomic_store_explicit(&record->order, order, memory_order_release);
}

static inline void ebb_spool_put_now(unsigned kind, uint64_t subject, uint64_t value) {
    ebb_spool_writer *w = ebb_spool_reserve(1);
    if (!w)
        return;
    w->time_ns = ebb_now_ns();
    ebb_spool_put(w, kind, subject, value);
}

/* The thread's next records are for this GPU. */
static inline void ebb_spool_select_gpu(int gpu) {
    ebb_spool_writer *w = ebb_spool_reserve(1);
    if (!w || w->gpu == gpu)
        return;
    ebb_spool_put(w, EBB_RECORD_GPU, 0, (uint64_t)gpu);
    w->gpu = gpu;
    w->stream = EBB_NONE;
}

/* A record followed by a payload. Written even after the recording has finished. */
void ebb_spool_put_payload(unsigned kind, uint64_t subject, const void *payload, size_t size_bytes);

/* The same, but dropped if another memory recording has taken the place of this one. */
void ebb_spool_put_payload_in(unsigned recording_id, unsigned kind, uint64_t subject,
                              const void *payload, size_t size_bytes);

/* Writes up to max_bytes of a name. The second skips names that this thread has written. */
void ebb_spool_put_new_name(const char *name, uint64_t hash, size_t max_bytes);

static inline void ebb_spool_put_name(const char *name, uint64_t hash, size_t max_bytes) {
    if (!ebb_thread_writer || ebb_thread_writer->recording_id != ebb_the_recording_id ||
        ebb_map_get(&ebb_thread_writer->named, hash) == EBB_NONE)
        ebb_spool_put_new_name(name, hash, max_bytes);
}

static inline bool ebb_mode_reads(ebb_mode mode) {
    return mode != EBB_WRITE && mode != EBB_SIDE_EFFECT;
}

void ebb_spool_put_packed_accesses(unsigned timeline, const ebb_access *accesses, size_t count);

/* `timeline` is 0 or EBB_RECORD_ON_DEVICE. */
static inline void ebb_spool_put_accesses(unsigned timeline, const ebb_access *accesses,
                                          size_t count) {
    if (count > 2) {
        ebb_spool_put_packed_accesses(timeline, accesses, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        ebb_spool_writer *w = ebb_spool_reserve(2);
        if (w && ebb_mode_reads(accesses[i].mode))
            ebb_spool_put(w, timeline + EBB_EVENT_READ, (uintptr_t)accesses[i].address, 0);
        if (w && (accesses[i].mode & EBB_WRITE))
            ebb_spool_put(w, timeline + EBB_EVENT_WRITE, (uintptr_t)accesses[i].address,
                          accesses[i].mode == EBB_SIDE_EFFECT);
    }
}

#endif
