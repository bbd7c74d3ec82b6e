/* Two clocks are simulated. The GPU clock is the recorded work with idle time removed. The host
 * clock counts only delays too long to be recording overhead, and catches up with the GPU clock
 * wherever the program waits for a copy. When the host clock is ahead, the GPU idles. */
#include "tool/trace/time_correction.h"

#include "base/numbers.h"
#include "base/radix_sort.h"

#include <string.h>

/* Roughly the minimum gap between two kernels that are already queued. */
#define LAUNCH_GAP_NS INT64_C(1000)

/* The recorder's longest delays come before an op with thousands of tensors, and at a step mark,
 * where they grow with the step. Both limits are well above those delays. */
#define RECORDER_DELAY_NS INT64_C(2000000)
enum { RECORDER_DELAY_DIVISOR = 10 };

/* The host only queues work, and may be a whole step ahead of the GPU. */
void ebb_trace_retime(ebb_trace *trace) {
    int64_t *ends_ns = EBB_NEW(int64_t, trace->counts[EBB_EVENT_OP]);
    EBB_EACH (work, trace->gpu.work)
        if (work->op != EBB_NONE)
            ends_ns[work->op] = EBB_MAX(ends_ns[work->op], work->end_ns);
    int64_t done_ns = 0, queued_ns = 0;
    size_t op = 0, timed = 0;
    bool has_work = false; /* the latest op */
    for (size_t i = 0; i < trace->events.count; i++) {
        ebb_event *event = &trace->events.at[i];
        if (event->kind >= EBB_EVENT_OP)
            done_ns = queued_ns;
        if (event->kind == EBB_EVENT_OP) {
            queued_ns = EBB_MAX(queued_ns, ends_ns[op]);
            has_work = ends_ns[op++] > 0;
        }
        event->time_ns = EBB_MAX(event->time_ns, done_ns);
        timed = has_work ? i + 1 : timed;
    }
    trace->gpu.timed_events = trace->gpu.complete ? trace->events.count : timed;
    free(ends_ns);
}

/* When some work ended: as recorded, and on the simulated GPU clock. */
typedef struct {
    int64_t recorded_ns, clock_ns;
} end_time;

typedef struct {
    end_time end;
    uint64_t signature;  /* a hash of its name and its blocks' sizes */
    uint64_t bytes[2];   /* copied between host and device, by direction */
    uint32_t work_count; /* kernels, copies and sets */
} op_work;

static void compute_signatures(const ebb_trace *trace, op_work *ops) {
    op_work *op = NULL;
    EBB_EACH (event, trace->events) {
        if (event->kind == EBB_EVENT_OP) {
            op = op ? op + 1 : ops;
            op->signature = ebb_mix(event->subject + 1);
        } else if (op && ebb_is_access(event)) {
            op->signature =
                ebb_rolling_hash(op->signature, trace->blocks.at[event->subject].size_bytes);
        }
    }
}

/* While a program is paged, a kernel may work on pages that lie in host memory, and take many times
 * as long. A collective also waits for the other ranks, which are being recorded too. */
static bool may_be_slowed(const ebb_trace *trace, const ebb_gpu_work *work) {
    return work->op != EBB_NONE &&
           (trace->paging_ns || (work->kind == EBB_WORK_KERNEL &&
                                 strcasestr(ebb_name(&trace->names, work->name), "nccl")));
}

/* Returns a new array of durations, by work item. An item that may have been slowed gets the
 * minimum over all matching items. */
static int64_t *measure_work(const ebb_trace *trace, op_work *ops) {
    size_t count = trace->gpu.work.count;
    int64_t *lengths_ns = EBB_NEW(int64_t, count);
    for (size_t i = 0; i < count; i++)
        lengths_ns[i] = trace->gpu.work.at[i].end_ns - trace->gpu.work.at[i].start_ns;
    compute_signatures(trace, ops);
    uint64_t *keys = EBB_NEW(uint64_t, count);
    ebb_map fastest = {0};
    for (uint32_t i = 0; i < count; i++) {
        const ebb_gpu_work *work = &trace->gpu.work.at[i];
        if (!may_be_slowed(trace, work))
            continue;
        op_work *op = &ops[work->op];
        keys[i] = ebb_mix(ebb_mix(ebb_mix(op->signature) + op->work_count++) + work->name) +
                  work->size_bytes;
        uint32_t other = ebb_map_get(&fastest, keys[i]);
        if (other == EBB_NONE || lengths_ns[i] < lengths_ns[other])
            ebb_map_put(&fastest, keys[i], i);
    }
    for (size_t i = 0; fastest.count && i < count; i++)
        if (may_be_slowed(trace, &trace->gpu.work.at[i]))
            lengths_ns[i] = lengths_ns[ebb_map_get(&fastest, keys[i])];
    ebb_map_free(&fastest);
    free(keys);
    return lengths_ns;
}

static int64_t start_after(const end_time *before, const ebb_gpu_work *work) {
    return before->clock_ns + EBB_MIN(work->start_ns - before->recorded_ns, LAUNCH_GAP_NS);
}

static void advance(end_time *p, end_time end) {
    *p = (end_time){EBB_MAX(p->recorded_ns, end.recorded_ns), EBB_MAX(p->clock_ns, end.clock_ns)};
}

/* Work that overlapped on several streams still overlaps by as much. */
static void time_work(const ebb_trace *trace, op_work *ops) {
    int64_t *lengths_ns = measure_work(trace, ops);
    EBB_VEC(ebb_keyed) order = {0};
    for (uint32_t i = 0; i < trace->gpu.work.count; i++)
        if (trace->gpu.work.at[i].op != EBB_NONE)
            EBB_PUSH(order, {(uint64_t)trace->gpu.work.at[i].start_ns, i});
    ebb_sort_keyed(order.at, order.count);
    end_time whole = {0}, *streams = EBB_NEW(end_time, order.count);
    ebb_map stream_numbers = {0};
    EBB_EACH (next, order) {
        const ebb_gpu_work *work = &trace->gpu.work.at[next->index];
        if (ebb_map_get(&stream_numbers, work->stream) == EBB_NONE)
            ebb_map_put(&stream_numbers, work->stream, (uint32_t)stream_numbers.count);
        end_time *stream = &streams[ebb_map_get(&stream_numbers, work->stream)];
        int64_t start_ns = EBB_MAX(start_after(&whole, work), start_after(stream, work));
        end_time end = {work->end_ns, EBB_MAX(start_ns, 0) + lengths_ns[next->index]};
        advance(&whole, end);
        advance(stream, end);
        advance(&ops[work->op].end, end);
    }
    ebb_map_free(&stream_numbers);
    free(streams);
    free(order.at);
    free(lengths_ns);
}

static void find_copies(const ebb_trace *trace, op_work *ops) {
    uint32_t names[] = {[EBB_OUT] = ebb_names_find(&trace->names, EBB_COPY_TO_HOST),
                        [EBB_IN] = ebb_names_find(&trace->names, EBB_COPY_TO_DEVICE)};
    EBB_EACH (work, trace->gpu.work)
        for (int direction = EBB_OUT; direction <= EBB_IN; direction++) {
            if (work->kind != EBB_WORK_COPY || work->name != names[direction] ||
                work->op == EBB_NONE)
                continue;
            op_work *op = &ops[work->op];
            op->bytes[direction] =
                EBB_MIN(op->bytes[direction] + EBB_MAX(work->size_bytes, 1), EBB_MAX_BLOCK_BYTES);
        }
}

typedef struct {
    const ebb_trace *trace;
    const op_work *op; /* the latest to begin, or NULL */
    size_t open_ops;
    int64_t queued_ns, done_ns; /* GPU clock, with and without the latest op */
    int64_t host_ns, idle_ns;   /* host clock, and total GPU time waiting for it */
    int64_t in_ops_ns[2];       /* as recorded: in this step so far, and in the last */
} clocks;

/* Outside ops, time passes between retimed events only while the GPU is idle, so a wait for the GPU
 * is never counted as host work. With paging, no host time can be trusted. */
static void advance_host_clock(clocks *c, int64_t passed_ns) {
    if (c->open_ops) {
        c->in_ops_ns[0] += c->trace->counts[EBB_EVENT_STEP] ? passed_ns : 0;
    } else if (!c->trace->paging_ns) {
        int64_t recorder_ns = EBB_MAX(c->in_ops_ns[0], c->in_ops_ns[1]) / RECORDER_DELAY_DIVISOR;
        c->host_ns += EBB_MAX(passed_ns - EBB_MAX(recorder_ns, RECORDER_DELAY_NS), 0);
    }
}

/* An op that only queued its copy ends, once retimed, exactly when its work does. */
static bool has_waited(const op_work *op, const ebb_event *end) {
    return (op->bytes[EBB_OUT] || op->bytes[EBB_IN]) && end->time_ns > op->end.recorded_ns;
}

void ebb_trace_correct_times(ebb_trace *trace) {
    ebb_gpu_trace *gpu = &trace->gpu;
    gpu->corrected_ns.count = gpu->transfers.count = 0;
    if (!gpu->work.count)
        return;
    op_work *ops = EBB_NEW(op_work, trace->counts[EBB_EVENT_OP]);
    time_work(trace, ops);
    find_copies(trace, ops);
    EBB_RESERVE(gpu->corrected_ns, trace->events.count);
    clocks c = {.trace = trace};
    int64_t latest_ns = trace->events.count ? trace->events.at->time_ns : 0;
    for (uint32_t i = 0; i < trace->events.count; i++) {
        const ebb_event *event = &trace->events.at[i];
        advance_host_clock(&c, EBB_MAX(event->time_ns - latest_ns, 0));
        latest_ns = EBB_MAX(latest_ns, event->time_ns);
        if (event->kind >= EBB_EVENT_OP)
            c.done_ns = c.queued_ns;
        c.idle_ns = EBB_MAX(c.idle_ns, c.host_ns - c.done_ns);
        EBB_PUSH(gpu->corrected_ns, c.done_ns + c.idle_ns);
        if (event->kind == EBB_EVENT_OP) {
            c.op = c.op ? c.op + 1 : ops;
            c.queued_ns = EBB_MAX(c.queued_ns, c.op->end.clock_ns);
            c.open_ops++;
            if (c.op->bytes[EBB_OUT] || c.op->bytes[EBB_IN])
                EBB_PUSH(gpu->transfers, {i, {c.op->bytes[EBB_OUT], c.op->bytes[EBB_IN]}});
        } else if (event->kind == EBB_EVENT_OP_END) {
            c.open_ops -= c.open_ops > 0;
            if (c.op && has_waited(c.op, event))
                c.host_ns = c.done_ns + c.idle_ns;
        } else if (event->kind == EBB_EVENT_STEP) {
            c.in_ops_ns[1] = c.in_ops_ns[0];
            c.in_ops_ns[0] = 0;
        }
    }
    free(ops);
}
