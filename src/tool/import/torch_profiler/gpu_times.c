#include "tool/import/torch_profiler/gpu_times.h"

#include "base/binary_search.h"

enum { MIN_LAG_DIVISOR = 4, MIN_CHANGE_DIVISOR = 10 };

typedef struct {
    int64_t launch_ns, start_ns;
    int64_t done_ns; /* when this and all earlier launches had finished */
} queued_work;

typedef EBB_VEC(queued_work) work_queue;
typedef EBB_VEC(ebb_time_range) time_ranges;

/* The stream with most launches. Others may hold kernels that wait for long, as NCCL's do. */
static uint32_t main_stream(const ebb_trace *trace) {
    ebb_map counts = {0};
    uint32_t stream = 0, most = 0;
    EBB_EACH (work, trace->gpu.work) {
        uint32_t count = ebb_map_get(&counts, work->stream);
        ebb_map_put(&counts, work->stream, count = count == EBB_NONE ? 1 : count + 1);
        stream = count > most ? work->stream : stream;
        most = EBB_MAX(most, count);
    }
    ebb_map_free(&counts);
    return stream;
}

static int by_launch(const void *left, const void *right) {
    const queued_work *a = left, *b = right;
    EBB_ORDER_BY(a->launch_ns, b->launch_ns);
    return EBB_COMPARE(a->start_ns, b->start_ns);
}

static work_queue list_work(const ebb_kineto *k, const ebb_trace *trace) {
    work_queue queue = {0};
    uint32_t stream = main_stream(trace);
    EBB_EACH (record, k->work)
        if (record->device == trace->gpu.ordinal && record->work.stream == stream)
            EBB_PUSH(queue, {record->launch.time_ns, record->work.start_ns, record->work.end_ns});
    EBB_SORT(queue, by_launch);
    for (size_t i = 1; i < queue.count; i++)
        queue.at[i].done_ns = EBB_MAX(queue.at[i].done_ns, queue.at[i - 1].done_ns);
    return queue;
}

/* Before the first launch, the GPU may be busy with work from before the trace. */
static int64_t gpu_time_ns(const work_queue *queue, int64_t host_ns) {
    size_t launched = EBB_PARTITION_POINT(i, queue->count, queue->at[i].launch_ns < host_ns);
    return launched ? EBB_MAX(host_ns, queue->at[launched - 1].done_ns)
                    : host_ns + EBB_MAX(queue->at->start_ns - queue->at->launch_ns, 0);
}

/* The profiler's steps, or else those between marks, or else the whole trace. */
static time_ranges list_steps(const ebb_trace *trace, const work_queue *queue) {
    time_ranges steps = {0};
    int64_t begin_ns = 0, last_ns = queue->at[queue->count - 1].launch_ns + 1;
    EBB_EACH (step, trace->history.steps)
        EBB_PUSH(steps, *step);
    EBB_EACH (event, trace->events) {
        last_ns = EBB_MAX(last_ns, event->time_ns);
        if (event->kind == EBB_EVENT_STEP && !trace->history.steps.count) {
            EBB_PUSH(steps, {begin_ns, event->time_ns});
            begin_ns = event->time_ns;
        }
    }
    if (!steps.count)
        EBB_PUSH(steps, {0, last_ns});
    return steps;
}

static bool is_host_ahead(const ebb_trace *trace, const work_queue *queue) {
    time_ranges steps = list_steps(trace, queue);
    int64_t *host_ns = EBB_NEW(int64_t, steps.count), *gpu_ns = EBB_NEW(int64_t, steps.count);
    int64_t lag_ns = 0;
    for (size_t i = 0; i < steps.count; i++) {
        int64_t done_ns = gpu_time_ns(queue, steps.at[i].end_ns);
        host_ns[i] = steps.at[i].end_ns - steps.at[i].begin_ns;
        gpu_ns[i] = done_ns - gpu_time_ns(queue, steps.at[i].begin_ns);
        lag_ns = EBB_MAX(lag_ns, done_ns - steps.at[i].end_ns);
    }
    int64_t step_ns = ebb_median(gpu_ns, steps.count);
    int64_t change_ns = llabs(step_ns - ebb_median(host_ns, steps.count));
    free(host_ns);
    free(gpu_ns);
    free(steps.at);
    return lag_ns > step_ns / MIN_LAG_DIVISOR && change_ns > step_ns / MIN_CHANGE_DIVISOR;
}

void ebb_use_gpu_times_if_ahead(const ebb_kineto *kineto, ebb_trace *trace) {
    work_queue queue = list_work(kineto, trace);
    if (queue.count && is_host_ahead(trace, &queue)) {
        EBB_EACH (event, trace->events)
            event->time_ns = gpu_time_ns(&queue, event->time_ns);
        EBB_EACH (step, trace->history.steps)
            *step = (ebb_time_range){gpu_time_ns(&queue, step->begin_ns),
                                     gpu_time_ns(&queue, step->end_ns)};
        ebb_trace_note(trace, "the host ran ahead of the GPU, so times are the GPU's");
    }
    free(queue.at);
}
