/* Turns the driver double's calls and work into CUPTI activity records. */
#include "records.h"

#include <pthread.h>
#include <unistd.h>

static _Atomic bool enabled[CUPTI_ACTIVITY_KIND_COUNT];
static _Atomic bool untraced[CUPTI_DRIVER_TRACE_CBID_SIZE]; /* calls that get no record */
static _Atomic CUpti_TimestampCallbackFunc client_clock;
static _Atomic uint64_t clock_offset; /* from the driver's clock to the client's */
static uint64_t drop_every, zero_every;
static _Atomic uint32_t own_pid;

bool dbl_is_enabled(CUpti_ActivityKind kind) {
    return enabled[kind];
}

uint64_t dbl_timestamp(void) {
    CUpti_TimestampCallbackFunc read_clock = client_clock;
    if (read_clock)
        return read_clock();
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Takes the tightest of a few readings, since the thread may be preempted during one. */
static void compare_clocks(void) {
    int64_t tightest_ns = INT64_MAX;
    for (int i = 0; i < 5; i++) {
        int64_t before_ns = ebb_now_ns();
        uint64_t theirs = dbl_timestamp();
        int64_t took_ns = ebb_now_ns() - before_ns;
        if (took_ns < tightest_ns) {
            tightest_ns = took_ns;
            clock_offset = theirs - before_ns;
        }
    }
}

uint32_t dbl_correlation(uint32_t id) {
    return enabled[CUPTI_ACTIVITY_KIND_DRIVER] || enabled[CUPTI_ACTIVITY_KIND_RUNTIME] ? id : 0;
}

static void on_call(dbl_call_note *note) {
    dbl_call_back(note);
    if (!enabled[CUPTI_ACTIVITY_KIND_DRIVER] || untraced[note->callback_id])
        return;
    if (!note->leaving)
        note->start_ns = dbl_timestamp();
    else if (note->start_ns)
        dbl_add(&(dbl_activity){
            .call = {CUPTI_ACTIVITY_KIND_DRIVER, note->callback_id, note->start_ns, dbl_timestamp(),
                     own_pid, (uint32_t)pthread_self(), note->correlation, note->result}});
}

static const uint8_t memory_kinds[] = {
    [DBL_PAGEABLE] = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE,
    [DBL_PINNED] = CUPTI_ACTIVITY_MEMORY_KIND_PINNED,
    [DBL_DEVICE] = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
};

static uint8_t copy_kind(const dbl_record *work) {
    if (work->from == DBL_DEVICE)
        return work->to == DBL_DEVICE ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOD
                                      : CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
    return work->to == DBL_DEVICE ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD
                                  : CUPTI_ACTIVITY_MEMCPY_KIND_HTOH;
}

#define WHERE(work)                                                                                \
    .deviceId = (work)->device, .contextId = (work)->context, .streamId = (work)->stream,          \
    .correlationId = dbl_correlation((work)->correlation), .graphId = (work)->graph

static dbl_activity describe(const dbl_record *work) {
    switch (work->kind) {
    case DBL_KERNEL:
        return (dbl_activity){.kernel = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                         WHERE(work),
                                         .name = work->name,
                                         .gridX = (int32_t)work->grid[0],
                                         .gridY = (int32_t)work->grid[1],
                                         .gridZ = (int32_t)work->grid[2],
                                         .blockX = (int32_t)work->block[0],
                                         .blockY = (int32_t)work->block[1],
                                         .blockZ = (int32_t)work->block[2],
                                         .dynamicSharedMemory = (int32_t)work->shared_bytes}};
    case DBL_COPY:
        return (dbl_activity){.copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                                       WHERE(work),
                                       .copyKind = copy_kind(work),
                                       .srcKind = memory_kinds[work->from],
                                       .dstKind = memory_kinds[work->to],
                                       .bytes = work->bytes,
                                       .copyCount = 1}};
    case DBL_SET:
        return (dbl_activity){.set = {.kind = CUPTI_ACTIVITY_KIND_MEMSET,
                                      WHERE(work),
                                      .value = work->value,
                                      .memoryKind = memory_kinds[work->to],
                                      .bytes = work->bytes}};
    default:
        return (dbl_activity){CUPTI_ACTIVITY_KIND_INVALID};
    }
}

/* The driver's lock is held in these two. */
static void *on_queued(const dbl_record *work) {
    static uint64_t seen;
    dbl_activity record = describe(work);
    if (!enabled[record.kind])
        return NULL;
    if (drop_every && ++seen % drop_every == 0) {
        dbl_count_drop();
        return NULL;
    }
    return dbl_add_unfinished(&record);
}

static void on_finished(const dbl_record *work) {
    static uint64_t seen;
    if (zero_every && ++seen % zero_every == 0)
        dbl_finish(work->token, 0, 0);
    else
        dbl_finish(work->token, work->start_ns + clock_offset, work->end_ns + clock_offset);
}

__attribute__((constructor)) static void read_settings(void) {
    drop_every = cuda_double_setting("CUPTI_DROP", 0);
    zero_every = cuda_double_setting("CUPTI_ZERO", 0);
}

void dbl_attach(void) {
    static const dbl_observer observer = {on_call, on_queued, on_finished};
    cuda_double_observe(&observer);
}

static bool is_kind(CUpti_ActivityKind kind) {
    return kind > CUPTI_ACTIVITY_KIND_INVALID && kind < CUPTI_ACTIVITY_KIND_COUNT;
}

/* Kinds that we do not model give no records. KERNEL would run kernels one at a time. */
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    if (!is_kind(kind))
        return CUPTI_ERROR_INVALID_KIND;
    if (kind == CUPTI_ACTIVITY_KIND_KERNEL)
        return CUPTI_ERROR_NOT_COMPATIBLE;
    if (dbl_is_taken())
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    compare_clocks();
    own_pid = (uint32_t)getpid();
    enabled[kind] = true;
    for (size_t i = 0; kind == CUPTI_ACTIVITY_KIND_DRIVER && i < EBB_LENGTH(untraced); i++)
        untraced[i] = false;
    dbl_attach();
    return CUPTI_SUCCESS;
}

/* Only disabling single calls, after their kind is enabled, is modelled. */
CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId cbid, uint8_t enable) {
    if (!cbid || cbid >= EBB_LENGTH(untraced))
        return CUPTI_ERROR_INVALID_PARAMETER;
    untraced[cbid] = !enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
    if (!is_kind(kind))
        return CUPTI_ERROR_INVALID_KIND;
    enabled[kind] = false;
    return CUPTI_SUCCESS;
}

/* Work uses the old clock until a kind is next enabled. */
CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc funcTimestamp) {
    if (!funcTimestamp)
        return CUPTI_ERROR_INVALID_PARAMETER;
    client_clock = funcTimestamp;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp) {
    if (!timestamp)
        return CUPTI_ERROR_INVALID_PARAMETER;
    *timestamp = dbl_timestamp();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetStreamIdEx(CUcontext context, CUstream stream, uint8_t perThreadStream,
                               uint32_t *streamId) {
    if (!streamId)
        return CUPTI_ERROR_INVALID_PARAMETER;
    return cuda_double_stream_id(context, stream, perThreadStream, streamId)
               ? CUPTI_SUCCESS
               : CUPTI_ERROR_INVALID_STREAM;
}
