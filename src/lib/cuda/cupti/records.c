#include "lib/cuda/cupti/records.h"

#include "base/alloc.h"
#include "base/numbers.h"
#include "lib/cuda/cupti/first_work.h"
#include "lib/cuda/cupti/loader.h"
#include "lib/cuda/driver/own_call_flag.h"
#include "lib/recompute/state.h"
#include "lib/recorder/gpu_activity.h"
#include "lib/recorder/gpu_allocs_and_ops.h"
#include "lib/recorder/memory_recording.h"

#include <stdio.h>
#include <string.h>

enum {
    BUFFER_BYTES = 1 << 20, /* a killed program loses the buffer being filled */
    CALL_IDS = 2048,        /* more than the header defines, for newer versions */
};

#define DAY_NS (INT64_C(86400) * 1000000000)

typedef enum { UNTRACED, LAUNCHES, QUEUES, SETS_UP } call_role;

/* The driver may copy and set memory for its own purposes during a setup call. */
static const struct {
    const char *prefix;
    call_role role;
} roles[] = {
    {"cuLaunchKernel", LAUNCHES},
    {"cuLaunchCooperativeKernelMultiDevice", QUEUES},
    {"cuLaunchCooperativeKernel", LAUNCHES},
    {"cuLaunch", QUEUES},
    {"cuGraphLaunch", QUEUES},
    {"cuMemcpy", QUEUES},
    {"cuMemset", QUEUES},
    {"cuMemBatchDecompress", QUEUES},
    {"cuCtxCreate", SETS_UP},
    {"cuDevicePrimaryCtxRetain", SETS_UP},
    {"cuGraphInstantiate", SETS_UP},
    {"cuGraphUpload", SETS_UP},
    {"cuKernelGetFunction", SETS_UP},
    {"cuLibrary", SETS_UP},
    {"cuMemAlloc", SETS_UP},
    {"cuMemCreate", SETS_UP},
    {"cuModule", SETS_UP},
};

static uint8_t role_of_call[CALL_IDS];
static _Atomic bool ignoring, past_recording;
static _Atomic uint32_t first_unrecorded = UINT32_MAX; /* correlation id */
static _Atomic uint32_t first_recorded = UINT32_MAX; /* earlier work is from an earlier recording */
static _Atomic int64_t stopped_ns = INT64_MAX;
static _Atomic unsigned traced_recording;      /* the last for which CUPTI was fully started */
static _Thread_local unsigned known_recording; /* its value before this thread's current call */

void ebb_cupti_accept_records(void) {
    first_recorded = first_unrecorded = UINT32_MAX;
    stopped_ns = INT64_MAX;
    ignoring = past_recording = false;
}

void ebb_cupti_note_started(void) {
    known_recording = ebb_memory_recording_id();
    traced_recording = known_recording;
}

/* An in-memory recording can begin while other threads are in the driver, so their work may be
 * reported without their calls. It therefore counts only from a call that certainly began after
 * CUPTI started. */
static void find_first_call(uint32_t correlation) {
    if (known_recording == ebb_memory_recording_id() && correlation < first_recorded)
        first_recorded = correlation;
    known_recording = traced_recording;
}

/* Work has no correlation id if it was queued while CUPTI was starting, but also if no call queued
 * it. It is of the second kind if it followed recorded work on its stream. */
static bool is_before_recording(unsigned recording, const ebb_spooled_work *work) {
    if (!recording || recording != traced_recording)
        return recording;
    if (!work->correlation)
        return !ebb_follows_recorded_work(recording, work);
    if (work->correlation >= first_recorded)
        ebb_note_recorded_work(recording, work);
    return work->correlation < first_recorded;
}

void ebb_cupti_ignore_records(void) {
    ignoring = true;
}

bool ebb_cupti_is_past_recording(void) {
    return past_recording;
}

ebb_status ebb_cupti_enable_callbacks(CUpti_SubscriberHandle subscriber, ebb_error *err) {
    size_t launches = 0;
    for (uint32_t id = 1; id < CALL_IDS; id++) {
        const char *name = NULL;
        if (ebb_cupti.cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) != CUPTI_SUCCESS)
            continue;
        for (size_t i = 0; name && !role_of_call[id] && i < EBB_LENGTH(roles); i++)
            if (strncmp(name, roles[i].prefix, strlen(roles[i].prefix)) == 0)
                role_of_call[id] = (uint8_t)roles[i].role;
        if (!role_of_call[id])
            continue;
        /* If another call cannot be traced, any work that it queues is reported as missing data. */
        ebb_status status =
            EBB_CUPTI(err, cuptiEnableCallback, 1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
        if (role_of_call[id] == LAUNCHES) {
            EBB_TRY(status);
            launches++;
        }
    }
    return launches ? EBB_OK : ebb_fail(err, EBB_IO, "CUPTI does not know cuLaunchKernel");
}

static _Atomic bool has_seen_bypass;

bool ebb_cupti_has_seen_bypass(void) {
    return has_seen_bypass;
}

/* An op that is open outside any wrapper is a framework's, which has declared its blocks. */
static void report_bypass(const CUpti_CallbackData *call, call_role role) {
    char text[512];
    bool in_op = ebb_record_is_in_device_op();
    has_seen_bypass |= !in_op;
    snprintf(text, sizeof text, EBB_BYPASS_TEXT "%s",
             role == LAUNCHES && call->symbolName ? call->symbolName : call->functionName,
             in_op ? ", inside an op that names its blocks" : "");
    (in_op ? ebb_record_device_note : ebb_record_missing_data)(text);
}

void ebb_cupti_on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                       const void *data) {
    const CUpti_CallbackData *call = data;
    (void)unused;
    if (ignoring || domain != CUPTI_CB_DOMAIN_DRIVER_API || id >= CALL_IDS ||
        call->callbackSite != CUPTI_API_ENTER)
        return;
    call_role role = role_of_call[id];
    bool is_programs = role != SETS_UP && ebb_the_caller != EBB_CALLER_OURS && !ebb_replaying;
    find_first_call(call->correlationId);
    if (!ebb_record_driver_call(call->correlationId, is_programs)) {
        stopped_ns = EBB_MIN(stopped_ns, ebb_now_ns());
        first_unrecorded = EBB_MIN(first_unrecorded, call->correlationId);
    } else if (is_programs && ebb_the_caller == EBB_CALLER_NONE) {
        report_bypass(call, role);
    }
}

static bool is_valid_time(uint64_t time_ns, int64_t now_ns) {
    return time_ns && time_ns < (uint64_t)(now_ns + DAY_NS);
}

static void record_work(const char *name, ebb_spooled_work work, int64_t now_ns) {
    char text[512];
    name = name ? name : "an unnamed kernel";
    unsigned recording = ebb_memory_recording_id();
    if (is_before_recording(recording, &work))
        return;
    if (work.correlation >= first_unrecorded) {
        past_recording = past_recording || work.end_ns;
    } else if (is_valid_time(work.start_ns, now_ns) && is_valid_time(work.end_ns, now_ns) &&
               work.start_ns <= work.end_ns) {
        ebb_record_work(recording, name, &work);
    } else {
        snprintf(text, sizeof text, "CUPTI reported %s for %.300s",
                 work.start_ns && work.end_ns ? "impossible times" : "no times", name);
        ebb_record_late_missing_data(text);
    }
}

static const char *copy_name(uint8_t kind) {
    static const char *const names[] = {
        [CUPTI_ACTIVITY_MEMCPY_KIND_HTOD] = EBB_COPY_TO_DEVICE,
        [CUPTI_ACTIVITY_MEMCPY_KIND_DTOH] = EBB_COPY_TO_HOST,
        [CUPTI_ACTIVITY_MEMCPY_KIND_DTOD] = "device to device",
        [CUPTI_ACTIVITY_MEMCPY_KIND_HTOH] = "host to host",
        [CUPTI_ACTIVITY_MEMCPY_KIND_PTOP] = "peer to peer",
    };
    return kind < EBB_LENGTH(names) && names[kind] ? names[kind] : "other copy";
}

static void record_marker(const CUpti_ActivityMarker2 *marker, int64_t now_ns) {
    bool instant = marker->flags & CUPTI_ACTIVITY_FLAG_MARKER_INSTANTANEOUS;
    ebb_spooled_marker spooled = {
        .time_ns = (int64_t)marker->timestamp,
        .id = marker->id,
        .thread =
            marker->objectKind == CUPTI_ACTIVITY_OBJECT_THREAD ? marker->objectId.pt.threadId : 0,
        .begins = instant || (marker->flags & CUPTI_ACTIVITY_FLAG_MARKER_START),
        .ends = instant || (marker->flags & CUPTI_ACTIVITY_FLAG_MARKER_END),
    };
    if (is_valid_time(marker->timestamp, now_ns) && spooled.time_ns < stopped_ns)
        ebb_record_marker(spooled.begins && marker->name ? marker->name : "", &spooled);
}

#define WORK(record, size_bytes, kind)                                                             \
    (ebb_spooled_work) {                                                                           \
        (int64_t)(record)->start, (int64_t)(record)->end, size_bytes, (record)->streamId,          \
            (record)->correlationId, kind, (record)->deviceId                                      \
    }

static void read_record(const CUpti_Activity *record, int64_t now_ns) {
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
        const CUpti_ActivityKernel10 *kernel = (const void *)record;
        record_work(kernel->name, WORK(kernel, 0, EBB_WORK_KERNEL), now_ns);
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
        const CUpti_ActivityMemcpy6 *copy = (const void *)record;
        record_work(copy_name(copy->copyKind), WORK(copy, copy->bytes, EBB_WORK_COPY), now_ns);
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY2) {
        const CUpti_ActivityMemcpyPtoP4 *copy = (const void *)record;
        record_work(copy_name(copy->copyKind), WORK(copy, copy->bytes, EBB_WORK_COPY), now_ns);
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET) {
        const CUpti_ActivityMemset4 *set = (const void *)record;
        record_work("memset", WORK(set, set->bytes, EBB_WORK_SET), now_ns);
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MARKER) {
        record_marker((const void *)record, now_ns);
    }
}

void ebb_cupti_count_drops(CUcontext context, uint32_t stream) {
    size_t count = 0;
    ebb_error err;
    if (EBB_CUPTI(&err, cuptiActivityGetNumDroppedRecords, context, stream, &count) == EBB_OK)
        ebb_error_set(&err, "CUPTI dropped %zu records", count);
    else
        count = 1;
    if (count && !past_recording)
        ebb_record_late_missing_data(err.message);
}

/* Without a buffer CUPTI drops records, and counts them. */
void ebb_cupti_buffer_requested(uint8_t **buffer, size_t *size_bytes, size_t *most_records) {
    *buffer = malloc(BUFFER_BYTES);
    *size_bytes = *buffer ? BUFFER_BYTES : 0;
    *most_records = 0;
}

static void read_buffer(uint8_t *buffer, size_t valid_bytes) {
    ebb_error err;
    int64_t now_ns = ebb_now_ns();
    CUpti_Activity *record = NULL;
    CUptiResult result;
    while ((result = ebb_cupti.cuptiActivityGetNextRecord(buffer, valid_bytes, &record)) ==
           CUPTI_SUCCESS)
        read_record(record, now_ns);
    /* INVALID_KIND is a record that was still being written when the buffer was force-flushed. */
    if (result == CUPTI_ERROR_MAX_LIMIT_REACHED || result == CUPTI_ERROR_INVALID_KIND ||
        past_recording)
        return;
    ebb_cupti_check("cuptiActivityGetNextRecord", result, &err);
    ebb_record_late_missing_data(err.message);
}

void ebb_cupti_buffer_completed(CUcontext context, uint32_t stream, uint8_t *buffer,
                                size_t size_bytes, size_t valid_bytes) {
    (void)size_bytes;
    if (!ignoring) {
        ebb_cupti_count_drops(context, stream);
        if (valid_bytes)
            read_buffer(buffer, valid_bytes);
    }
    free(buffer);
}
