#include "lib/cuda/cupti/tracing.h"

#include "base/alloc.h"
#include "base/numbers.h"
#include "lib/cuda/cupti/loader.h"
#include "lib/cuda/cupti/records.h"
#include "lib/recorder/gpu_activity.h"
#include "lib/recorder/gpu_allocs_and_ops.h"
#include "lib/recorder/recorder_control.h"

#include <cupti_driver_cbid.h>
#include <pthread.h>
#include <string.h>

/* Correlation ids exist only while API calls are traced. Plain KERNEL would serialise kernels. */
static const struct {
    CUpti_ActivityKind kind;
    const char
        *note_if_missing; /* the note to record if it is unavailable; NULL if it is required */
} kinds[] = {
    {CUPTI_ACTIVITY_KIND_DRIVER, NULL},
    {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, NULL},
    {CUPTI_ACTIVITY_KIND_MEMCPY, NULL},
    {CUPTI_ACTIVITY_KIND_MEMSET, NULL},
    {CUPTI_ACTIVITY_KIND_MEMCPY2, ""},
    {CUPTI_ACTIVITY_KIND_MARKER, "CUPTI could not record NVTX ranges"},
};

/* These queue nothing and are called several times for each launch. torch.profiler skips them
 * too. */
static const CUpti_CallbackId untraced_calls[] = {
    CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent, CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxGetState,
    CUPTI_DRIVER_TRACE_CBID_cuKernelGetAttribute};

static struct {
    pthread_mutex_t lock;
    bool started;
    CUpti_SubscriberHandle subscriber;
    size_t enabled;       /* how many of `kinds` */
    bool has_buffers;     /* CUPTI may hold some of ours */
    ebb_error other_user; /* describes another user of CUPTI, if there is one */
} cupti = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Atomic bool in_forked_child;
static _Thread_local bool in_cupti; /* which may call its own exports, and so our wrappers */

static bool enter(void) {
    if (in_forked_child || in_cupti)
        return false;
    pthread_mutex_lock(&cupti.lock);
    return in_cupti = true;
}

static void leave(void) {
    in_cupti = false;
    pthread_mutex_unlock(&cupti.lock);
}

static void after_fork(void) {
    in_forked_child = true;
    ebb_cupti_ignore_records();
}

static uint64_t now_ns(void) {
    return (uint64_t)ebb_now_ns();
}

static ebb_status subscribe(ebb_error *err) {
    char other[2 * CUPTI_OLD_SUBSCRIBER_NAME_MIN_LEN] = "";
    CUpti_SubscriberParams params = {CUpti_SubscriberParams_STRUCT_SIZE, "ebbtide", other,
                                     sizeof other - 1};
    CUpti_SubscriberHandle subscriber;
    CUptiResult result =
        ebb_cupti.cuptiSubscribe_v2
            ? ebb_cupti.cuptiSubscribe_v2(&subscriber, ebb_cupti_on_call, NULL, &params)
            : ebb_cupti.cuptiSubscribe(&subscriber, ebb_cupti_on_call, NULL);
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        return ebb_fail(err, EBB_IO, "CUPTI allows only one user, and %s is using it",
                        other[0] ? other : "another profiler or a debugger");
    EBB_TRY(ebb_cupti_check("cuptiSubscribe", result, err));
    cupti.subscriber = subscriber;
    return ebb_cupti_enable_callbacks(subscriber, err);
}

static ebb_status start(ebb_error *err) {
    const char *missing = cupti.other_user.message[0] ? cupti.other_user.message : ebb_cupti_load();
    if (missing)
        return ebb_fail(err, EBB_IO, "%s", missing);
    EBB_TRY(subscribe(err));
    EBB_TRY(EBB_CUPTI(err, cuptiActivityRegisterTimestampCallback, now_ns));
    EBB_TRY(EBB_CUPTI(err, cuptiActivityRegisterCallbacks, ebb_cupti_buffer_requested,
                      ebb_cupti_buffer_completed));
    cupti.has_buffers = true;
    for (; cupti.enabled < EBB_LENGTH(kinds); cupti.enabled++) {
        const char *note_if_missing = kinds[cupti.enabled].note_if_missing;
        ebb_status status = EBB_CUPTI(err, cuptiActivityEnable, kinds[cupti.enabled].kind);
        if (status != EBB_OK && !note_if_missing)
            return status;
        if (status != EBB_OK && *note_if_missing)
            ebb_record_device_note(note_if_missing);
    }
    for (size_t i = 0; ebb_cupti.cuptiActivityEnableDriverApi && i < EBB_LENGTH(untraced_calls);
         i++)
        ebb_cupti.cuptiActivityEnableDriverApi(untraced_calls[i], false); /* only saves time */
    ebb_cupti_note_started();
    return EBB_OK;
}

/* cuptiFinalize could crash other threads, so CUPTI stays attached, with nothing to do. */
static void stop(void) {
    while (cupti.enabled)
        ebb_cupti.cuptiActivityDisable(kinds[--cupti.enabled].kind);
    if (cupti.subscriber)
        ebb_cupti.cuptiUnsubscribe(cupti.subscriber);
    cupti.subscriber = NULL;
}

static void flush(uint32_t flags) {
    ebb_error err;
    if (cupti.has_buffers && EBB_CUPTI(&err, cuptiActivityFlushAll, flags) != EBB_OK)
        ebb_record_late_missing_data(err.message);
}

static void flush_final(void) {
    flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    if (cupti.has_buffers)
        ebb_cupti_count_drops(NULL, 0);
    cupti.has_buffers = false;
    ebb_cupti_ignore_records();
}

void ebb_cupti_start(void) {
    ebb_error err;
    if (!enter())
        return;
    if (!cupti.started)
        pthread_atfork(NULL, NULL, after_fork);
    cupti.started = true;
    ebb_cupti_accept_records();
    ebb_recorder_on_flush(ebb_cupti_flush);
    if (start(&err) != EBB_OK) {
        ebb_record_missing_data(err.message);
        stop();
        flush_final();
    }
    leave();
}

void ebb_cupti_flush(void) {
    if (!enter())
        return;
    if (cupti.enabled)
        flush(0);
    if (ebb_cupti_is_past_recording())
        stop();
    leave();
}

/* Records of work that is still running arrive later, and are ignored. */
void ebb_cupti_stop(void) {
    if (!enter())
        return;
    ebb_cupti_ignore_records();
    stop();
    if (cupti.has_buffers)
        ebb_cupti.cuptiActivityFlushAll(0);
    leave();
}

void ebb_cupti_finish(void) {
    if (!enter())
        return;
    bool had_buffers = cupti.has_buffers;
    flush_final();
    if (had_buffers)
        ebb_record_work_complete();
    leave();
}

void ebb_cupti_yield_to(const char *function, const char *user) {
    if (!enter())
        return;
    /* An earlier subscriber may be gone by the time we start. If it is not, CUPTI refuses us. */
    if (cupti.started || !strstr(function, "Subscribe"))
        ebb_error_set(&cupti.other_user,
                      "CUPTI allows only one user, and %s called %s; record without torch.profiler "
                      "or any other profiler",
                      user, function);
    if (cupti.has_buffers) {
        if (!ebb_cupti_is_past_recording())
            ebb_record_late_missing_data(cupti.other_user.message);
        stop();
        flush(0);
        ebb_cupti_ignore_records(); /* or each running kernel would be reported as missing data */
        flush_final();
    }
    leave();
}
