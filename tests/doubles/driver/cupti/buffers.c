/* Delivery of activity records. They wait in batches, and a worker thread shuffles each batch into
 * the client's buffers once it is full and finished, or flushed. */
#include "records.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

enum { BATCH_RECORDS = 256 };

typedef struct batch batch;

typedef struct {
    dbl_activity record;
    batch *batch;
} slot;

/* It is freed once it has been delivered and nothing in it is unfinished. */
struct batch {
    batch *next;
    size_t count, unfinished;
    bool flushed, forced, delivered;
    slot slots[BATCH_RECORDS];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static batch *batches; /* the newest first */
static bool started, delivering;
static _Thread_local bool is_worker;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static _Atomic size_t drops;

static size_t size_of(CUpti_ActivityKind kind) {
    switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        return sizeof(CUpti_ActivityKernel10);
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        return sizeof(CUpti_ActivityMemcpy6);
    case CUPTI_ACTIVITY_KIND_MEMSET:
        return sizeof(CUpti_ActivityMemset4);
    case CUPTI_ACTIVITY_KIND_DRIVER:
        return sizeof(CUpti_ActivityAPI);
    case CUPTI_ACTIVITY_KIND_MARKER:
        return sizeof(CUpti_ActivityMarker2);
    default:
        return 0;
    }
}

static slot *add(const dbl_activity *record, bool unfinished) {
    pthread_mutex_lock(&lock);
    if (!batches || batches->count == BATCH_RECORDS || batches->flushed) {
        batch *made = EBB_NEW(batch, 1);
        made->next = batches;
        batches = made;
        if (made->next && !made->next->unfinished)
            pthread_cond_broadcast(&changed);
    }
    slot *added = &batches->slots[batches->count++];
    *added = (slot){*record, batches};
    batches->unfinished += unfinished;
    pthread_mutex_unlock(&lock);
    return added;
}

void dbl_add(const dbl_activity *record) {
    add(record, false);
}

void *dbl_add_unfinished(const dbl_activity *record) {
    return add(record, true);
}

void dbl_finish(void *token, uint64_t start, uint64_t end) {
    slot *finished = token;
    dbl_activity *record = &finished->record;
    pthread_mutex_lock(&lock);
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
        record->kernel.start = start;
        record->kernel.end = record->kernel.completed = end;
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
        record->copy.start = start;
        record->copy.end = end;
    } else {
        record->set.start = start;
        record->set.end = end;
    }
    if (!--finished->batch->unfinished) {
        if (finished->batch->delivered)
            free(finished->batch);
        pthread_cond_broadcast(&changed);
    }
    pthread_mutex_unlock(&lock);
}

void dbl_count_drop(void) {
    drops++;
}

static void deliver(const dbl_activity *records, size_t count, bool incomplete,
                    CUpti_BuffersCallbackRequestFunc get, CUpti_BuffersCallbackCompleteFunc give) {
    for (size_t done = 0; done < count;) {
        uint8_t *buffer = NULL;
        size_t size = 0, most = 0, used = 0, first = done;
        get(&buffer, &size, &most);
        for (; buffer && (uintptr_t)buffer % 8 == 0 && done < count; done++) {
            size_t length = size_of(records[done].kind);
            if (used + length > size || (most && done - first == most))
                break;
            memcpy(buffer + used, &records[done], length);
            used += length;
        }
        if (done == first) {
            drops += count - done;
            done = count;
        }
        if (buffer && incomplete && used + sizeof(CUpti_Activity) <= size) {
            memcpy(buffer + used, &(CUpti_Activity){CUPTI_ACTIVITY_KIND_INVALID},
                   sizeof(CUpti_Activity));
            used += sizeof(CUpti_Activity);
        }
        if (buffer)
            give(NULL, 0, buffer, size, used);
    }
}

static batch *take_due(void) {
    for (batch **link = &batches; *link; link = &(*link)->next) {
        batch *each = *link;
        if (each->flushed || (each->count == BATCH_RECORDS && !each->unfinished)) {
            *link = each->next;
            return each;
        }
    }
    return NULL;
}

static void *work(void *unused) {
    static dbl_activity shuffled[BATCH_RECORDS];
    uint64_t random_state = cuda_double_setting("SEED", 1);
    is_worker = true;
    cuda_double_forbid_calls("a buffer callback of CUPTI");
    pthread_mutex_lock(&lock);
    for (;;) {
        batch *due = take_due();
        if (!due) {
            pthread_cond_wait(&changed, &lock);
            continue;
        }
        size_t count = due->count;
        bool incomplete = due->forced && cuda_double_setting("CUPTI_INCOMPLETE", 0);
        for (size_t i = 0; i < count; i++) {
            size_t other = ebb_random(&random_state) % (i + 1);
            shuffled[i] = shuffled[other];
            shuffled[other] = due->slots[i].record;
        }
        due->delivered = delivering = true;
        if (!due->unfinished)
            free(due);
        CUpti_BuffersCallbackRequestFunc get = request;
        CUpti_BuffersCallbackCompleteFunc give = complete;
        pthread_mutex_unlock(&lock);
        deliver(shuffled, count, incomplete, get, give);
        pthread_mutex_lock(&lock);
        delivering = false;
        pthread_cond_broadcast(&changed);
    }
    return unused;
}

static bool start_worker(void) {
    sigset_t all, old;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    bool made = !pthread_create(&thread, NULL, work, NULL) && !pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return made;
}

/* A second client displaces the first. */
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
                                           CUpti_BuffersCallbackCompleteFunc funcBufferCompleted) {
    if (!funcBufferRequested || !funcBufferCompleted)
        return CUPTI_ERROR_INVALID_PARAMETER;
    pthread_mutex_lock(&lock);
    request = funcBufferRequested;
    complete = funcBufferCompleted;
    bool running = started = started || start_worker();
    pthread_mutex_unlock(&lock);
    return running ? CUPTI_SUCCESS : CUPTI_ERROR_OUT_OF_MEMORY;
}

static bool any_flushed(void) {
    const batch *each = batches;
    while (each && !each->flushed)
        each = each->next;
    return each;
}

/* Never waits for the GPU. A forced flush delivers unfinished records with no times. */
CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    if (is_worker)
        return CUPTI_ERROR_INVALID_OPERATION;
    bool forced = flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
    if (!forced)
        cuda_double_progress();
    pthread_mutex_lock(&lock);
    bool running = started;
    for (batch *each = batches; running && each; each = each->next) {
        each->flushed |= forced || !each->unfinished;
        each->forced |= forced;
    }
    pthread_cond_broadcast(&changed);
    while (delivering || any_flushed())
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    return running ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_OPERATION;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t validBufferSizeBytes,
                                       CUpti_Activity **record) {
    if (!buffer || !record)
        return CUPTI_ERROR_INVALID_PARAMETER;
    uint8_t *next = *record ? (uint8_t *)*record + size_of((*record)->kind) : buffer;
    if (next >= buffer + validBufferSizeBytes)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CUpti_Activity *)next;
    return size_of((*record)->kind) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_KIND;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t streamId,
                                              size_t *dropped) {
    if (!dropped)
        return CUPTI_ERROR_INVALID_PARAMETER;
    *dropped = context || streamId ? 0 : atomic_exchange(&drops, 0);
    return CUPTI_SUCCESS;
}
