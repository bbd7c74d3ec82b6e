/* Runs queued work as late as is legal, in a seeded order. */
#include "scheduler.h"

#include <unistd.h>

/* A real queue is finite too. A launch that finds it full waits, but that orders nothing. */
enum { MOST_PENDING = 2048 };

/* A thread that only polls must eventually see progress. */
enum { PATIENT_QUERIES = 12 };

typedef struct {
    dbl_work *first, *last;
    uint32_t issued, done;
    bool held;
} lane;

dbl_clock dbl_host;
dbl_work *dbl_running;
uint64_t dbl_serial;

static lane lanes[DBL_LANES];
static uint32_t lane_count, pending;

void dbl_merge_clock(dbl_clock *clock, const dbl_clock *other) {
    clock->ns = EBB_MAX(clock->ns, other->ns);
    for (uint32_t i = 0; i < lane_count; i++)
        clock->at[i] = EBB_MAX(clock->at[i], other->at[i]);
}

static bool has_passed(const dbl_clock *clock, uint32_t but_lane) {
    for (uint32_t i = 0; i < lane_count; i++)
        if (i != but_lane && lanes[i].done < clock->at[i])
            return false;
    return true;
}

static void run_first(lane *queue) {
    dbl_work *work = queue->first;
    queue->first = work->next;
    queue->done = work->tick;
    pending--;
    dbl_count.schedule = ebb_rolling_hash(dbl_count.schedule, work->lane + 1);
    if (!work->context->fault || work->record.kind == DBL_FREE) {
        dbl_running = work;
        cuda_double_forbid_calls(work->record.name);
        work->run(work);
        cuda_double_forbid_calls(NULL);
        dbl_running = NULL;
    }
    const dbl_observer *observer = dbl_the_observer;
    if (observer && work->record.token)
        observer->finished(&work->record);
    free(work);
}

static bool can_start(uint32_t number) {
    const dbl_work *work = lanes[number].first;
    return work && has_passed(&work->clock, number) &&
           (!work->is_ready || work->context->fault || work->is_ready(work->payload));
}

/* Runs a burst from one lane, so that some streams get far ahead of others. With a goal, only
 * work that it needs. Any clock covers all that its work waits for, so there is some unless work is
 * held up. Returns whether there was. */
static bool run_some(const dbl_clock *goal) {
    uint32_t ready[DBL_LANES], count = 0;
    for (uint32_t i = 0; i < lane_count; i++)
        if ((!goal || lanes[i].done < goal->at[i]) && can_start(i))
            ready[count++] = i;
    if (!count)
        return false;
    uint32_t chosen = ready[dbl_random(count)];
    lane *queue = &lanes[chosen];
    run_first(queue);
    for (uint64_t burst = UINT64_C(1) << dbl_random(6); --burst;) {
        if ((goal && queue->done >= goal->at[chosen]) || !can_start(chosen))
            break;
        run_first(queue);
    }
    return true;
}

static bool run_until(const dbl_clock *clock) {
    bool lazily = dbl_random(4);
    while (!has_passed(clock, EBB_NONE))
        if (!(lazily && run_some(clock)) && !run_some(NULL))
            return false;
    dbl_merge_clock(&dbl_host, clock);
    return true;
}

static const char *name_of_held_work(void) {
    uint32_t i = 0;
    while (!lanes[i].first || !has_passed(&lanes[i].first->clock, i))
        i++;
    return lanes[i].first->record.name;
}

/* While its work is held up, other threads may call the driver. */
void dbl_wait(const dbl_clock *clock) {
    if (run_until(clock))
        return;
    dbl_clock goal = *clock;
    int64_t until_ns = ebb_now_ns() + (int64_t)dbl_config.deadlock_ms * 1000000;
    do {
        if (ebb_now_ns() > until_ns)
            dbl_violation("deadlock", "%s waits for work behind %s, which nothing lets go on",
                          dbl_the_call.name, name_of_held_work());
        dbl_unlock();
        usleep(1000);
        dbl_lock();
    } while (!run_until(&goal));
}

bool dbl_poll(const dbl_clock *clock) {
    if (!has_passed(clock, EBB_NONE) && dbl_random(100) >= dbl_config.ready_percent &&
        dbl_the_call.repeats + 1 < PATIENT_QUERIES)
        return false;
    bool passed = run_until(clock);
    if (passed)
        dbl_the_call.repeats = 0;
    return passed;
}

void dbl_run_all(void) {
    while (run_some(NULL))
        continue;
}

void cuda_double_progress(void) {
    dbl_lock();
    for (uint64_t keep = dbl_random(pending + 1);
         dbl_the_phase == DBL_READY && pending > keep && run_some(NULL);)
        continue;
    dbl_unlock();
}

/* A lane passes to another stream only once the host has seen it empty, which adds no order. */
static uint32_t take_lane(void) {
    uint32_t i = 0;
    while (i < lane_count && (lanes[i].held || lanes[i].issued > dbl_host.at[i]))
        i++;
    if (i == DBL_LANES)
        return EBB_NONE;
    lane_count = EBB_MAX(lane_count, i + 1);
    lanes[i].held = true;
    return i;
}

void dbl_lane_release(uint32_t number) {
    if (number != EBB_NONE)
        lanes[number].held = false;
}

void dbl_stream_after(dbl_stream *stream, const dbl_clock *clock) {
    dbl_merge_clock(&stream->clock, clock);
    if (stream->overlap_from)
        stream->overlap_from = EBB_MAX(stream->overlap_from, clock->at[stream->lane] + 1);
}

static bool is_blocking(const dbl_stream *stream) {
    return !(stream->flags & CU_STREAM_NON_BLOCKING) && stream != stream->context->legacy;
}

static void publish(const dbl_stream *stream) {
    dbl_merge_clock(&stream->context->queued, &stream->clock);
    if (is_blocking(stream))
        dbl_merge_clock(&stream->context->blocking, &stream->clock);
}

void dbl_advance_host_time(uint64_t ns) {
    uint64_t now_ns = ebb_now_ns();
    dbl_host.ns = EBB_MAX(dbl_host.ns, now_ns) + ns;
}

const dbl_clock *dbl_stream_mark(dbl_stream *stream) {
    dbl_context *context = stream->context;
    dbl_advance_host_time(0);
    dbl_stream_after(stream, &dbl_host);
    if (stream == context->legacy)
        dbl_stream_after(stream, &context->blocking);
    else if (is_blocking(stream))
        dbl_stream_after(stream, &context->legacy->clock);
    publish(stream);
    return &stream->clock;
}

dbl_work *dbl_work_new(dbl_work_kind kind, void (*run)(dbl_work *), size_t payload_bytes) {
    dbl_work *work = ebb_calloc(1, sizeof *work + payload_bytes);
    work->run = run;
    work->record.kind = kind;
    work->record.name = dbl_the_call.name;
    work->payload_bytes = payload_bytes;
    return work;
}

static void assign_times(dbl_stream *stream, dbl_record *record, uint64_t duration_ns) {
    record->start_ns = stream->clock.ns;
    record->end_ns = record->start_ns + duration_ns;
    if (record->kind == DBL_COPY && (record->to == DBL_DEVICE) != (record->from == DBL_DEVICE))
        dbl_queue_copy(stream, record);
    stream->clock.ns = record->end_ns;
}

CUresult dbl_submit(dbl_stream *stream, dbl_work *work) {
    if (stream->branch.id)
        return dbl_capture_work(stream, work);
    CUresult refusal = dbl_check_implicit(stream);
    if (!refusal && stream->lane == EBB_NONE && (stream->lane = take_lane()) == EBB_NONE)
        refusal = CUDA_ERROR_OUT_OF_MEMORY;
    if (refusal) {
        free(work);
        return refusal;
    }
    lane *queue = &lanes[stream->lane];
    dbl_stream_mark(stream);
    work->next = NULL;
    work->context = stream->context;
    work->serial = ++dbl_serial;
    work->lane = stream->lane;
    work->tick = stream->clock.at[stream->lane] = ++queue->issued;
    work->overlap_from =
        work->dependent && stream->overlap_from ? stream->overlap_from : work->tick;
    stream->overlap_from = work->record.kind == DBL_KERNEL ? work->overlap_from : 0;

    dbl_record *record = &work->record;
    record->correlation = dbl_the_call.correlation;
    record->device = stream->context->device;
    record->context = stream->context->id;
    record->stream = stream->id;
    assign_times(stream, record, work->duration_ns);
    const dbl_observer *observer = dbl_the_observer;
    record->token = observer ? observer->queued(record) : NULL;

    work->clock = stream->clock;
    publish(stream);
    *(queue->first ? &queue->last->next : &queue->first) = work;
    queue->last = work;
    for (pending++; pending > MOST_PENDING && run_some(NULL);)
        continue;
    return CUDA_SUCCESS;
}
