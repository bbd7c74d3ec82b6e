#include "lib/cuda/cupti/first_work.h"

#include "base/alloc.h"

#include <pthread.h>

typedef struct {
    uint32_t gpu, stream;
    unsigned recording;
    int64_t start_ns;
} first_work;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static EBB_VEC(first_work) streams;

static first_work *entry_for(const ebb_spooled_work *work) {
    EBB_EACH (first, streams)
        if (first->gpu == work->gpu && first->stream == work->stream)
            return first;
    EBB_PUSH(streams, {work->gpu, work->stream, 0, 0});
    return &streams.at[streams.count - 1];
}

void ebb_note_recorded_work(unsigned recording, const ebb_spooled_work *work) {
    pthread_mutex_lock(&lock);
    first_work *first = entry_for(work);
    if (work->start_ns && (first->recording != recording || work->start_ns < first->start_ns))
        *first = (first_work){work->gpu, work->stream, recording, work->start_ns};
    pthread_mutex_unlock(&lock);
}

bool ebb_follows_recorded_work(unsigned recording, const ebb_spooled_work *work) {
    pthread_mutex_lock(&lock);
    const first_work *first = entry_for(work);
    bool follows = first->recording == recording && first->start_ns < work->start_ns;
    pthread_mutex_unlock(&lock);
    return follows;
}
