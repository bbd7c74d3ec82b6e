/* Events come in any order, so the few fields that matter are kept and sorted at the end. */
#include "tool/import/torch_profiler/kineto.h"

#include "base/radix_sort.h"
#include "tool/import/torch_profiler/call_stacks.h"

#include <inttypes.h>

enum { NAME_BYTES = 4096 };

typedef enum { CALL, WORK, LAUNCH } role;

/* The capitalised categories are from before torch 1.12. The oldest files have none. */
static const struct {
    const char *name;
    role role;
    uint8_t kind;
} categories[] = {
    {"cpu_op", CALL, EBB_KINETO_CALL_OP},
    {"cuda_runtime", LAUNCH, 0},
    {"kernel", WORK, EBB_WORK_KERNEL},
    {"python_function", CALL, EBB_KINETO_CALL_PYTHON},
    {"user_annotation", CALL, EBB_KINETO_CALL_ANNOTATION},
    {"cuda_driver", LAUNCH, 0},
    {"gpu_memcpy", WORK, EBB_WORK_COPY},
    {"gpu_memset", WORK, EBB_WORK_SET},
    {"Operator", CALL, EBB_KINETO_CALL_OP},
    {"Runtime", LAUNCH, 0},
    {"Kernel", WORK, EBB_WORK_KERNEL},
    {"Memcpy", WORK, EBB_WORK_COPY},
    {"Memset", WORK, EBB_WORK_SET},
    {"", CALL, EBB_KINETO_CALL_OP},
};

/* An id is compared as text, since one file may write it both as a number and as a string. */
static uint32_t intern_thread(ebb_kineto *k, const ebb_json_value *event) {
    uint64_t key = ebb_mix(ebb_hash_text(ebb_json_get_text(event, EBB_KEY_PID), SIZE_MAX)) +
                   ebb_hash_text(ebb_json_get_text(event, EBB_KEY_TID), SIZE_MAX);
    if (ebb_map_get(&k->threads, key) == EBB_NONE)
        ebb_map_put(&k->threads, key, (uint32_t)k->threads.count);
    return ebb_map_get(&k->threads, key);
}

static uint32_t intern_name(ebb_kineto *k, const char *text) {
    char truncated[NAME_BYTES];
    if (strlen(text) < sizeof truncated)
        return ebb_names_add(&k->names, text);
    memcpy(truncated, text, sizeof truncated - 1);
    truncated[sizeof truncated - 1] = 0;
    return ebb_names_add(&k->names, truncated);
}

static void track_first_time(ebb_kineto *k, int64_t time_ns) {
    k->first_ns = k->timed_records++ ? EBB_MIN(k->first_ns, time_ns) : time_ns;
}

static ebb_status check_gpu_ordinal(int64_t number, uint16_t *device, ebb_error *err) {
    if (number >= EBB_HOST_ORDINAL)
        return ebb_fail(err, EBB_BAD_INPUT, "device %" PRId64 " is over the limit of %d devices",
                        number, EBB_HOST_ORDINAL);
    *device = (uint16_t)EBB_MAX(number, 0);
    return EBB_OK;
}

static bool is_size(int64_t bytes) {
    return llabs(bytes) <= (int64_t)EBB_MAX_BLOCK_BYTES;
}

/* Returns -1 if it is absent, and an invalid size if it is not a number. */
static int64_t read_total(const ebb_json_value *args, ebb_profiler_key key) {
    const ebb_json_value *total = ebb_json_get(args, key);
    return total ? ebb_json_scaled_int(total, 0, INT64_MAX) : -1;
}

static ebb_status add_memory_event(ebb_kineto *k, const ebb_json_value *event, bool failed,
                                   ebb_error *err) {
    const ebb_json_value *args = ebb_json_get(event, EBB_KEY_ARGS);
    int64_t type = ebb_json_get_int(args, EBB_KEY_DEVICE_TYPE, -1);
    int64_t address = ebb_json_get_int(args, EBB_KEY_ADDRESS, 0);
    ebb_kineto_memory_event record = {ebb_json_scaled_int(ebb_json_get(event, EBB_KEY_TS), 3, -1),
                                      ebb_json_get_int(args, EBB_KEY_BYTES, INT64_MAX),
                                      read_total(args, EBB_KEY_ALLOCATED),
                                      read_total(args, EBB_KEY_RESERVED),
                                      address > 0 && address < EBB_MAX_ADDRESS ? address : 0,
                                      intern_thread(k, event),
                                      EBB_HOST_ORDINAL,
                                      failed};
    ebb_profiler_key wrong = type < 0                           ? EBB_KEY_DEVICE_TYPE
                             : record.time_ns < 0               ? EBB_KEY_TS
                             : !is_size(record.bytes)           ? EBB_KEY_BYTES
                             : !is_size(record.allocated_bytes) ? EBB_KEY_ALLOCATED
                             : !is_size(record.reserved_bytes)  ? EBB_KEY_RESERVED
                                                                : EBB_KEYS;
    if (wrong != EBB_KEYS)
        return ebb_fail(err, EBB_BAD_INPUT, "a memory event's '%s' is missing or out of range",
                        ebb_profiler_key_names[wrong]);
    if (type)
        EBB_TRY(
            check_gpu_ordinal(ebb_json_get_int(args, EBB_KEY_DEVICE_ID, 0), &record.device, err));
    else /* CPU totals count only what the profiler has seen */
        record.allocated_bytes = record.reserved_bytes = -1;
    k->devices[record.device].memory_records++;
    track_first_time(k, record.time_ns);
    if (record.bytes || failed)
        EBB_PUSH(k->memory, record);
    return EBB_OK;
}

static ebb_status add_work(ebb_kineto *k, const ebb_json_value *event, ebb_time_range period,
                           uint8_t kind, ebb_error *err) {
    const ebb_json_value *args = ebb_json_get(event, EBB_KEY_ARGS);
    int64_t bytes = ebb_json_get_int(args, EBB_KEY_COPIED, 0);
    ebb_kineto_work record = {
        {period.begin_ns, period.end_ns,
         kind != EBB_WORK_KERNEL && bytes > 0 && is_size(bytes) ? bytes : 0,
         intern_name(k, ebb_json_get_text(event, EBB_KEY_NAME)),
         (uint32_t)ebb_json_get_int(args, EBB_KEY_STREAM, ebb_json_get_int(event, EBB_KEY_TID, 0)),
         EBB_NONE, kind},
        .launch = {period.begin_ns, (uint32_t)ebb_json_get_int(args, EBB_KEY_CORRELATION, 0),
                   EBB_NONE}};
    /* A copy between two GPUs has no device among its arguments. */
    EBB_TRY(check_gpu_ordinal(
        ebb_json_get_int(args, EBB_KEY_DEVICE, ebb_json_get_int(event, EBB_KEY_PID, 0)),
        &record.device, err));
    k->devices[record.device].work_records++;
    EBB_PUSH(k->work, record);
    return EBB_OK;
}

static uint32_t count_elements(const ebb_json_value *shape) {
    uint32_t count = ebb_json_next(shape, NULL) != NULL;
    EBB_JSON_EACH (length, shape)
        count *= (uint32_t)ebb_json_scaled_int(length, 0, 0);
    return count;
}

static void add_call(ebb_kineto *k, const ebb_json_value *event, ebb_time_range period,
                     uint8_t kind) {
    const ebb_json_value *args = ebb_json_get(event, EBB_KEY_ARGS);
    const char *name = ebb_json_get_text(event, EBB_KEY_NAME);
    /* The oldest files time each operator twice, and before torch 1.12 annotations are operators.
     */
    if (strcmp(ebb_json_get_text(event, EBB_KEY_PID), "CUDA functions") == 0)
        return;
    if (kind == EBB_KINETO_CALL_OP && strchr(name, '#'))
        kind = EBB_KINETO_CALL_ANNOTATION;
    const char *frames =
        kind == EBB_KINETO_CALL_PYTHON ? name : ebb_json_get_text(args, EBB_KEY_STACK);
    EBB_PUSH(k->calls[kind],
             {period.begin_ns, period.end_ns, intern_name(k, name), intern_thread(k, event),
              (uint32_t)ebb_json_get_int(args, EBB_KEY_FUNCTION_ID, 0),
              count_elements(ebb_json_next(ebb_json_get(args, EBB_KEY_DIMS), NULL)),
              .site = kind == EBB_KINETO_CALL_ANNOTATION ? EBB_NONE
                                                         : ebb_site_of_frames(&k->names, frames)});
}

static ebb_status add_duration_event(ebb_kineto *k, const ebb_json_value *event, ebb_error *err) {
    const char *category = ebb_json_get_text(event, EBB_KEY_CAT);
    size_t i = 0;
    while (i < EBB_LENGTH(categories) && strcmp(categories[i].name, category) != 0)
        i++;
    if (i == EBB_LENGTH(categories))
        return EBB_OK;
    int64_t begin_ns = ebb_json_scaled_int(ebb_json_get(event, EBB_KEY_TS), 3, -1);
    int64_t duration_ns = ebb_json_scaled_int(ebb_json_get(event, EBB_KEY_DUR), 3, -1);
    if (begin_ns < 0 || duration_ns < 0 || duration_ns > EBB_KINETO_MAX_DURATION_NS ||
        begin_ns > EBB_MAX_TIME_NS - duration_ns) {
        k->untimed_records++;
        return EBB_OK;
    }
    if (begin_ns || categories[i].role != WORK) /* see find_untimed_work */
        track_first_time(k, begin_ns);
    ebb_time_range period = {begin_ns, begin_ns + duration_ns};
    if (categories[i].role == WORK)
        return add_work(k, event, period, categories[i].kind, err);
    if (categories[i].role == CALL) {
        add_call(k, event, period, categories[i].kind);
        return EBB_OK;
    }
    int64_t correlation =
        ebb_json_get_int(ebb_json_get(event, EBB_KEY_ARGS), EBB_KEY_CORRELATION, 0);
    EBB_PUSH(k->launches, {begin_ns, (uint32_t)correlation, intern_thread(k, event)});
    return EBB_OK;
}

ebb_status ebb_kineto_add_event(ebb_kineto *kineto, const ebb_json_value *event, ebb_error *err) {
    if (++kineto->records > EBB_KINETO_MAX_RECORDS)
        return ebb_fail(err, EBB_BAD_INPUT, "it is over the limit of %" PRIu32 " events",
                        EBB_KINETO_MAX_RECORDS);
    const char *phase = ebb_json_get_text(event, EBB_KEY_PH);
    const char *name = ebb_json_get_text(event, EBB_KEY_NAME);
    kineto->is_trace |= *phase != 0;
    if (*phase == 'X')
        return add_duration_event(kineto, event, err);
    bool failed = strcmp(name, "[OutOfMemory]") == 0;
    return failed || strcmp(name, "[memory]") == 0 ? add_memory_event(kineto, event, failed, err)
                                                   : EBB_OK;
}

void ebb_kineto_add_gpu(ebb_kineto *kineto, const ebb_json_value *properties) {
    int64_t id = ebb_json_get_int(properties, EBB_KEY_ID, -1);
    int64_t bytes = ebb_json_get_int(properties, EBB_KEY_CAPACITY, 0);
    if (id < 0 || id >= EBB_HOST_ORDINAL || bytes < 0 || !is_size(bytes))
        return;
    kineto->devices[id].name = intern_name(kineto, ebb_json_get_text(properties, EBB_KEY_NAME));
    kineto->devices[id].capacity_bytes = bytes;
}

/* Sorts in place, because these records may be most of our memory. Ties keep the file's order. */
static void sort_memory(ebb_kineto_memory_event *records, size_t count) {
    ebb_keyed *order = EBB_NEW(ebb_keyed, count);
    for (uint32_t i = 0; i < count; i++)
        order[i] = (ebb_keyed){records[i].time_ns, i};
    ebb_sort_keyed(order, count);
    for (uint32_t first = 0; first < count; first++) {
        ebb_kineto_memory_event displaced = records[first];
        for (uint32_t to = first, from; (from = order[to].index) != to; to = from) {
            records[to] = from == first ? displaced : records[from];
            order[to].index = to;
        }
    }
    free(order);
}

static int by_start(const void *left, const void *right) {
    const ebb_kineto_work *a = left, *b = right;
    EBB_ORDER_BY(a->work.start_ns, b->work.start_ns);
    EBB_ORDER_BY(a->work.stream, b->work.stream);
    EBB_ORDER_BY(a->work.end_ns, b->work.end_ns);
    return EBB_COMPARE(a->launch.correlation, b->launch.correlation);
}

static void find_launches(ebb_kineto *k) {
    ebb_map launches = {0};
    EBB_EACH (launch, k->launches)
        if (launch->correlation)
            ebb_map_put(&launches, launch->correlation, (uint32_t)(launch - k->launches.at));
    EBB_EACH (record, k->work) {
        uint32_t launch = ebb_map_get(&launches, record->launch.correlation);
        if (launch < k->launches.count)
            record->launch = k->launches.at[launch];
    }
    ebb_map_free(&launches);
}

/* Kineto writes a time that CUPTI did not deliver as 0. */
static void find_untimed_work(ebb_kineto *k) {
    EBB_EACH (record, k->work) {
        const ebb_gpu_work *work = &record->work;
        record->untimed = !work->start_ns && (!work->end_ns || record->launch.time_ns);
        if (!work->start_ns && !record->untimed)
            track_first_time(k, 0);
    }
    EBB_EACH (record, k->work)
        if (record->untimed)
            record->work.start_ns = record->work.end_ns = record->launch.time_ns =
                EBB_MAX(record->launch.time_ns, k->first_ns);
}

static void make_times_relative(ebb_kineto *k) {
    EBB_EACH (record, k->memory)
        record->time_ns -= k->first_ns;
    EBB_EACH (record, k->work) {
        record->work.start_ns -= k->first_ns;
        record->work.end_ns -= k->first_ns;
        record->launch.time_ns -= k->first_ns;
    }
    for (size_t kind = 0; kind < EBB_KINETO_CALL_KINDS; kind++)
        EBB_EACH (call, k->calls[kind]) {
            call->begin_ns -= k->first_ns;
            call->end_ns -= k->first_ns;
        }
}

/* ROCm numbers CPUs before GPUs, but only in its kernel and copy events. */
void ebb_kineto_reassign_work(ebb_kineto *kineto, uint32_t device) {
    if (!kineto->work.count)
        return;
    ebb_kineto_device *other = &kineto->devices[kineto->work.at->device];
    if (other->work_records != kineto->work.count || other->memory_records)
        return;
    other->work_records = 0;
    kineto->devices[device].work_records = kineto->work.count;
    EBB_EACH (record, kineto->work)
        record->device = (uint16_t)device;
}

void ebb_kineto_finish(ebb_kineto *kineto) {
    find_launches(kineto);
    find_untimed_work(kineto);
    make_times_relative(kineto);
    sort_memory(kineto->memory.at, kineto->memory.count);
    EBB_SORT(kineto->work, by_start);
    for (ebb_kineto_call_kind kind = 0; kind < EBB_KINETO_CALL_KINDS; kind++)
        ebb_kineto_nest_calls(kineto, kind);
    uint32_t busiest = 0;
    for (uint32_t gpu = 0; gpu < EBB_HOST_ORDINAL; gpu++)
        if (kineto->devices[gpu].memory_records > kineto->devices[busiest].memory_records)
            busiest = gpu;
    if (kineto->devices[busiest].memory_records)
        ebb_kineto_reassign_work(kineto, busiest);
}

void ebb_kineto_free(ebb_kineto *kineto) {
    ebb_names_free(&kineto->names);
    ebb_map_free(&kineto->threads);
    for (size_t kind = 0; kind < EBB_KINETO_CALL_KINDS; kind++)
        free(kineto->calls[kind].at);
    free(kineto->memory.at);
    free(kineto->launches.at);
    free(kineto->work.at);
    *kineto = (ebb_kineto){0};
}
