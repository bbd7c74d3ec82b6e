/* Converts one device of a profiler trace into a trace. The profiler records each allocation and
 * free with the totals after it. Blocks that are freed without being allocated, and any remainder
 * in the totals, existed before profiling began. */
#include "base/radix_sort.h"
#include "tool/import/torch_profiler/call_stacks.h"
#include "tool/import/torch_profiler/gpu_times.h"

#include <inttypes.h>

/* Values of `freed_record` other than the index of an allocating record. */
enum { PREEXISTING = EBB_KINETO_MAX_RECORDS, NOTHING, FREED };

enum { HOST_ALIGNMENT = 64, HOST_PAGE_BYTES = 1 << 16 };

typedef struct {
    const ebb_kineto *file;
    ebb_trace *trace;
    EBB_VEC(uint32_t) records; /* indexes of this device's memory events */
    uint32_t *freed_record;    /* by record: the record that allocated the block that it frees */
    uint32_t *blocks;          /* by record: the block that it allocates, or frees if preexisting */
    EBB_VEC(ebb_event) boundaries; /* step marks, and the start and end of each op */
    size_t boundaries_added;
    int64_t reserved_bytes; /* -1 until known */
    bool has_addresses, has_totals;
} kineto_converter;

static const ebb_kineto_memory_event *record_at(const kineto_converter *b, size_t i) {
    return &b->file->memory.at[b->records.at[i]];
}

/* A free with no address ends the newest block of its size. An allocation at an address in use ends
 * the block there, whose free was not recorded. */
static void pair_records(kineto_converter *b) {
    ebb_map live = {0};
    for (uint32_t i = 0; i < b->records.count; i++) {
        const ebb_kineto_memory_event *r = record_at(b, i);
        uint64_t key = r->address ? r->address : (uint64_t)-llabs(r->bytes);
        uint32_t latest = ebb_map_get(&live, key);
        b->freed_record[i] = NOTHING;
        if (r->failed)
            continue;
        b->has_addresses |= r->address != 0;
        if (latest < PREEXISTING && (r->address || r->bytes < 0))
            b->freed_record[i] = latest;
        else if (r->bytes < 0 && (latest == EBB_NONE || !r->address))
            b->freed_record[i] = PREEXISTING;
        /* Until blocks are created, this array chains the live records of each size. */
        b->blocks[i] = latest < PREEXISTING && !r->address ? latest : FREED;
        ebb_map_put(&live, key,
                    r->bytes > 0           ? i
                    : latest < PREEXISTING ? b->blocks[latest]
                                           : FREED);
    }
    ebb_map_free(&live);
}

static int64_t freed_bytes(const kineto_converter *b, size_t i) {
    return b->freed_record[i] == PREEXISTING  ? -record_at(b, i)->bytes
           : b->freed_record[i] < PREEXISTING ? record_at(b, b->freed_record[i])->bytes
                                              : 0;
}

/* Finds the bytes that only the totals show. If events are missing, it makes the peaks agree. */
static ebb_status find_remainder(kineto_converter *b, int64_t *remainder_bytes, ebb_error *err) {
    int64_t sum_bytes = 0, peak_sum_bytes = 0, preexisting_bytes = 0, peak_total_bytes = 0;
    int64_t min_bytes = INT64_MAX, max_bytes = INT64_MIN, moved_bytes = 0;
    for (size_t i = 0; i < b->records.count; i++) {
        const ebb_kineto_memory_event *r = record_at(b, i);
        int64_t change_bytes = r->failed ? 0 : r->bytes;
        if ((moved_bytes += llabs(change_bytes)) > INT64_C(1) << 60)
            return ebb_fail(err, EBB_BAD_INPUT, "the sizes add up to over the limit of 512 PiB");
        preexisting_bytes += b->freed_record[i] == PREEXISTING ? -r->bytes : 0;
        sum_bytes += EBB_MAX(change_bytes, 0) - freed_bytes(b, i);
        peak_sum_bytes = EBB_MAX(peak_sum_bytes, sum_bytes);
        if (r->allocated_bytes < 0)
            continue;
        b->has_totals = true;
        peak_total_bytes =
            EBB_MAX(peak_total_bytes, r->allocated_bytes - (i ? 0 : EBB_MIN(change_bytes, 0)));
        min_bytes = EBB_MIN(min_bytes, r->allocated_bytes - sum_bytes);
        max_bytes = EBB_MAX(max_bytes, r->allocated_bytes - sum_bytes);
    }
    *remainder_bytes = EBB_MAX(peak_total_bytes - peak_sum_bytes - preexisting_bytes, 0);
    if (b->has_totals && (min_bytes != max_bytes || min_bytes < preexisting_bytes)) {
        int64_t start_bytes = preexisting_bytes + *remainder_bytes;
        ebb_error note;
        ebb_error_set(
            &note,
            "its memory events differ from 'Total Allocated' by up to %s, so some are missing "
            "or out of order; the profiler does not follow every thread",
            ebb_size_text(EBB_MAX(max_bytes - start_bytes, start_bytes - min_bytes)).text);
        ebb_trace_note(b->trace, note.message);
    }
    return EBB_OK;
}

static ebb_status add_block(kineto_converter *b, int64_t time_ns, uint64_t address,
                            uint64_t size_bytes, ebb_error *err) {
    if (b->has_addresses)
        EBB_PUSH(b->trace->history.locations, {address, size_bytes});
    return ebb_trace_alloc(b->trace, (ebb_event){.time_ns = time_ns}, size_bytes, EBB_NONE, err);
}

static ebb_status add_preexisting(kineto_converter *b, ebb_error *err) {
    int64_t remainder_bytes;
    EBB_TRY(find_remainder(b, &remainder_bytes, err));
    if (remainder_bytes)
        EBB_TRY(add_block(b, 0, 0, remainder_bytes, err));
    for (size_t i = 0; i < b->records.count; i++)
        if (b->freed_record[i] == PREEXISTING) {
            b->blocks[i] = (uint32_t)b->trace->blocks.count;
            EBB_TRY(add_block(b, 0, record_at(b, i)->address, freed_bytes(b, i), err));
        }
    b->trace->history.initial_blocks = b->trace->blocks.count;
    return EBB_OK;
}

static void add_change(kineto_converter *b, ebb_pool_kind kind, int64_t bytes, uint32_t site) {
    EBB_PUSH(b->trace->history.changes, {0, llabs(bytes), -1, (uint32_t)b->trace->events.count,
                                         .site = site, .kind = (uint8_t)kind});
}

static void track_reserved(kineto_converter *b, int64_t bytes) {
    if (bytes < 0 || bytes == b->reserved_bytes)
        return;
    add_change(b, bytes > b->reserved_bytes ? EBB_POOL_RESERVE : EBB_POOL_RELEASE,
               bytes - EBB_MAX(b->reserved_bytes, 0), EBB_NONE);
    b->reserved_bytes = bytes;
}

/* An event at the exact start or end of an op belongs to the op. */
static ebb_status add_boundaries(kineto_converter *b, int64_t until_ns, ebb_error *err) {
    for (; b->boundaries_added < b->boundaries.count; b->boundaries_added++) {
        ebb_event boundary = b->boundaries.at[b->boundaries_added];
        if (boundary.time_ns - (boundary.kind == EBB_EVENT_OP) >= until_ns)
            break;
        EBB_TRY(ebb_trace_add(b->trace, boundary, err));
    }
    return EBB_OK;
}

static ebb_status add_memory_record(kineto_converter *b, size_t i, ebb_error *err) {
    ebb_trace *trace = b->trace;
    const ebb_kineto_memory_event *r = record_at(b, i);
    int64_t time_ns = r->time_ns;
    EBB_TRY(add_boundaries(b, time_ns, err));
    track_reserved(b, r->reserved_bytes);
    if (b->freed_record[i] != NOTHING) {
        uint32_t block = b->blocks[b->freed_record[i] == PREEXISTING ? i : b->freed_record[i]];
        EBB_TRY(ebb_trace_add(trace, (ebb_event){time_ns, block, .kind = EBB_EVENT_FREE}, err));
    }
    if (r->bytes < 0 && !r->failed)
        return EBB_OK;
    ebb_block origin = ebb_kineto_site_and_phase(b->file, r->thread, r->time_ns, trace);
    if (r->failed) {
        add_change(b, EBB_POOL_OOM, r->bytes, origin.site);
        return EBB_OK;
    }
    b->blocks[i] = (uint32_t)trace->blocks.count;
    EBB_TRY(add_block(b, time_ns, r->address, r->bytes, err));
    trace->blocks.at[b->blocks[i]].site = origin.site;
    trace->blocks.at[b->blocks[i]].phase = origin.phase;
    return EBB_OK;
}

static int by_end(const void *left, const void *right) {
    const ebb_time_range *a = left, *b = right;
    EBB_ORDER_BY(a->end_ns, b->end_ns);
    return EBB_COMPARE(a->begin_ns, b->begin_ns);
}

/* Only the outermost optimizer step counts, because one may call its base class's. */
static void add_annotations(kineto_converter *b) {
    const ebb_kineto *k = b->file;
    const ebb_kineto_calls *calls = &k->calls[EBB_KINETO_CALL_ANNOTATION];
    ebb_trace *trace = b->trace;
    ebb_map seen = {0};
    EBB_VEC(ebb_time_range) updates = {0};
    const ebb_kineto_call *update = NULL;
    EBB_EACH (call, *calls) {
        const char *name = ebb_name(&k->names, call->name);
        ebb_time_range period = {call->begin_ns, call->end_ns};
        EBB_PUSH(trace->gpu.ranges, {period.begin_ns, period.end_ns,
                                     ebb_names_add(&trace->names, name), call->thread});
        if (ebb_has_prefix(name, EBB_PROFILER_STEP_PREFIX) &&
            ebb_map_get(&seen, call->name) == EBB_NONE) {
            ebb_map_put(&seen, call->name, 0);
            EBB_PUSH(trace->history.steps, period);
        } else if (ebb_has_prefix(name, EBB_OPTIMIZER_STEP_PREFIX) &&
                   (!update || update->thread != call->thread || update->end_ns < call->end_ns)) {
            update = call;
            EBB_PUSH(updates, period);
        }
    }
    EBB_SORT(trace->history.steps, by_end);
    EBB_SORT(updates, by_end);
    EBB_EACH (step, trace->history.steps)
        EBB_PUSH(b->boundaries, {step->end_ns, .kind = EBB_EVENT_STEP});
    for (size_t i = 0; !trace->history.steps.count && i < updates.count; i++)
        EBB_PUSH(b->boundaries, {updates.at[i].end_ns, .kind = EBB_EVENT_STEP});
    ebb_map_free(&seen);
    free(updates.at);
}

/* Until add_ops runs, a work item's `op` is the index of its call. */
static void add_work(const ebb_kineto *k, ebb_trace *trace) {
    const ebb_kineto_calls *calls = &k->calls[EBB_KINETO_CALL_OP];
    EBB_EACH (record, k->work)
        if (record->device == trace->gpu.ordinal) {
            const ebb_kineto_call *op = ebb_kineto_call_root(
                calls, ebb_kineto_call_at(calls, record->launch.thread, record->launch.time_ns));
            ebb_gpu_work work = record->work;
            work.name = ebb_names_add(&trace->names, ebb_name(&k->names, work.name));
            work.op = op ? (uint32_t)(op - calls->at) : EBB_NONE;
            EBB_PUSH(trace->gpu.work, work);
        }
}

/* The ops are the outermost calls that gave the device work, except those that start during
 * another. They are merged in time order with the step marks. */
static void add_ops(kineto_converter *b) {
    const ebb_kineto_calls *calls = &b->file->calls[EBB_KINETO_CALL_OP];
    ebb_trace *trace = b->trace;
    uint32_t *numbers = EBB_NEW(uint32_t, calls->count); /* by call: 1 + its op's index, or 0 */
    EBB_VEC(ebb_keyed) order = {0};
    EBB_EACH (work, trace->gpu.work)
        if (work->op != EBB_NONE)
            numbers[work->op] = 1;
    for (uint32_t i = 0; i < calls->count; i++) {
        if (numbers[i] || (ebb_is_profiled_host(trace) && calls->at[i].parent == EBB_NONE))
            EBB_PUSH(order, {calls->at[i].begin_ns, i});
        numbers[i] = 0;
    }
    ebb_sort_keyed(order.at, order.count);
    __typeof__(b->boundaries) marks = b->boundaries;
    b->boundaries = (__typeof__(marks)){0};
    size_t marked = 0;
    uint32_t count = 0;
    int64_t done_ns = 0;
    EBB_EACH (next, order) {
        const ebb_kineto_call *call = &calls->at[next->index];
        if (call->begin_ns < done_ns)
            continue;
        while (marked < marks.count && marks.at[marked].time_ns <= call->begin_ns)
            EBB_PUSH(b->boundaries, marks.at[marked++]);
        done_ns =
            marked < marks.count ? EBB_MIN(call->end_ns, marks.at[marked].time_ns) : call->end_ns;
        const char *name = ebb_strip_autograd_prefix(ebb_name(&b->file->names, call->name));
        EBB_PUSH(b->boundaries,
                 {call->begin_ns, ebb_names_add(&trace->names, name), .kind = EBB_EVENT_OP});
        EBB_PUSH(b->boundaries, {done_ns, .kind = EBB_EVENT_OP_END});
        numbers[next->index] = ++count;
    }
    while (marked < marks.count)
        EBB_PUSH(b->boundaries, marks.at[marked++]);
    EBB_EACH (work, trace->gpu.work)
        work->op = work->op == EBB_NONE ? EBB_NONE : numbers[work->op] - 1;
    free(marks.at);
    free(order.at);
    free(numbers);
}

static void note_missing_data(const kineto_converter *b) {
    const ebb_kineto *k = b->file;
    uint64_t host_records = b->trace->history.host_records;
    bool on_host = ebb_is_profiled_host(b->trace);
    ebb_error note = {""};
    if (b->records.count && on_host)
        ebb_error_set(&note, "this is CPU memory, where the profiler misses what was "
                             "allocated before it began");
    else if (b->records.count && !b->has_totals)
        ebb_error_set(&note, "its memory events have no totals, so what was allocated before the "
                             "trace began is not counted, and frees are matched by size");
    else if (!b->records.count && k->memory.count > host_records)
        ebb_error_set(&note, "none of its memory events is on this device");
    else if (!b->records.count && host_records)
        ebb_error_set(&note,
                      "all of its %" PRIu64 " memory events are about host memory, which --device "
                      "cpu shows, so the GPU's is unknown; try a memory snapshot",
                      host_records);
    else if (!b->records.count)
        ebb_error_set(&note, "it has no memory events; record it with profile_memory=True");
    if (*note.message)
        ebb_trace_note(b->trace, note.message);
    ebb_error_set(&note, "events with no valid time or duration are left out: %" PRIu64,
                  k->untimed_records);
    if (k->untimed_records)
        ebb_trace_note(b->trace, note.message);
}

static void note_untimed_work(const ebb_kineto *k, ebb_trace *trace) {
    size_t kernels = 0, others = 0;
    EBB_EACH (record, k->work)
        if (record->untimed && record->device == trace->gpu.ordinal)
            ++*(record->work.kind == EBB_WORK_KERNEL ? &kernels : &others);
    ebb_error note;
    ebb_error_set(&note, "%zu %s no times in the file, so the GPU's total is too low",
                  kernels + others,
                  kernels + others > 1 ? (others ? "kernels or copies have" : "kernels have")
                                       : (others ? "copy has" : "kernel has"));
    if (kernels + others)
        ebb_trace_note(trace, note.message);
}

void ebb_kineto_note_damage(const ebb_kineto *kineto, ebb_trace *trace) {
    note_untimed_work(kineto, trace);
    ebb_error note;
    ebb_error_set(&note,
                  "the file is not valid JSON; ebbtide repaired %" PRIu64 " value%s that PyTorch's "
                  "exporter left unescaped or empty",
                  kineto->repaired_values, kineto->repaired_values > 1 ? "s" : "");
    if (kineto->repaired_values)
        ebb_trace_note(trace, note.message);
}

static ebb_status build(kineto_converter *b, ebb_error *err) {
    ebb_trace *trace = b->trace;
    add_annotations(b);
    add_work(b->file, trace);
    add_ops(b);
    pair_records(b);
    for (size_t i = 0; i < b->records.count && b->reserved_bytes < 0; i++)
        track_reserved(b, record_at(b, i)->reserved_bytes);
    trace->history.initial_changes = trace->history.changes.count;
    EBB_TRY(add_preexisting(b, err));
    for (size_t i = 0; i < b->records.count; i++)
        EBB_TRY(add_memory_record(b, i, err));
    EBB_TRY(add_boundaries(b, INT64_MAX, err));
    note_missing_data(b);
    return ebb_check_history(trace, err);
}

static void describe_device(const ebb_kineto *k, uint32_t ordinal, ebb_trace *trace) {
    const ebb_kineto_device *device = &k->devices[ordinal];
    bool on_host = ordinal == EBB_HOST_ORDINAL;
    const char *name = device->capacity_bytes ? ebb_name(&k->names, device->name) : "";
    trace->origin =
        on_host ? (ebb_origin){EBB_SOURCE_PROFILE, HOST_ALIGNMENT, .page_bytes = HOST_PAGE_BYTES}
                : (ebb_origin){EBB_SOURCE_PROFILE, EBB_GPU_ALIGNMENT, .page_bytes = 2 * EBB_MIB};
    trace->gpu.ordinal = ordinal;
    trace->gpu.name = ebb_names_add(&trace->names, on_host ? "CPU" : name);
    trace->gpu.complete = true;
    trace->history.capacity_bytes = device->capacity_bytes;
    trace->history.records = k->records;
    trace->history.host_records = on_host ? 0 : k->devices[EBB_HOST_ORDINAL].memory_records;
}

ebb_status ebb_kineto_to_trace(const ebb_kineto *kineto, uint32_t device, ebb_trace *trace,
                               ebb_error *err) {
    kineto_converter b = {kineto, trace, .reserved_bytes = -1};
    describe_device(kineto, device, trace);
    for (uint32_t i = 0; i < kineto->memory.count; i++)
        if (kineto->memory.at[i].device == device)
            EBB_PUSH(b.records, i);
    b.freed_record = EBB_NEW(uint32_t, b.records.count);
    b.blocks = EBB_NEW(uint32_t, b.records.count);
    ebb_status status = build(&b, err);
    free(b.records.at);
    free(b.freed_record);
    free(b.blocks);
    free(b.boundaries.at);
    return status;
}

ebb_status ebb_kineto_to_traces(const ebb_kineto *kineto, ebb_traces *traces, ebb_error *err) {
    size_t before = traces->count;
    for (uint32_t i = 0; i < EBB_KINETO_DEVICES; i++)
        if (kineto->devices[i].memory_records || kineto->devices[i].work_records ||
            (i == EBB_HOST_ORDINAL && traces->count == before)) {
            EBB_PUSH(*traces, {0});
            ebb_trace *trace = &traces->at[traces->count - 1];
            EBB_TRY(ebb_kineto_to_trace(kineto, i, trace, err));
            ebb_use_gpu_times_if_ahead(kineto, trace);
            ebb_kineto_note_damage(kineto, trace);
        }
    return EBB_OK;
}
