/* Finds threads that train concurrently. They never interleave the same way twice, but each one
 * repeats itself. A worker is a thread with steps of its own; workers whose steps have the same ops
 * are of one kind. */
#include "tool/steps/step_and_worker_kinds.h"

enum { MAX_EXAMINED = 256 }; /* threads; each costs a pass over the trace */

typedef struct {
    size_t first, end; /* the range of its events */
    size_t ops, marks;
    uint64_t allocated_bytes, passed_on_bytes;
    uint32_t kind; /* from 1; 0 if it is no worker */
} thread_stats;

typedef struct {
    const ebb_trace *trace;
    EBB_VEC(thread_stats) threads;
    bool *passed_on;        /* by block: another thread used it before its owner ended */
    EBB_VEC(uint64_t) keys; /* by kind */
    ebb_parts *parts;
} worker_search;

static uint16_t allocating_thread(const ebb_trace *trace, uint32_t block) {
    return trace->events.at[trace->blocks.at[block].alloc_event].thread;
}

/* Returns how many threads run ops. */
static size_t count_threads(worker_search *c) {
    size_t busy = 0;
    EBB_EACH (event, c->trace->events) {
        size_t index = (size_t)(event - c->trace->events.at);
        while (c->threads.count <= event->thread)
            EBB_PUSH(c->threads, {0});
        thread_stats *stats = &c->threads.at[event->thread];
        stats->first = stats->end ? stats->first : index;
        stats->end = index + 1;
        busy += event->kind == EBB_EVENT_OP && !stats->ops++;
        stats->marks += event->kind == EBB_EVENT_STEP;
    }
    return busy;
}

static void find_passed_blocks(worker_search *c) {
    const ebb_trace *trace = c->trace;
    c->passed_on = EBB_NEW(bool, trace->blocks.count);
    for (size_t i = 0; i < trace->events.count; i++) {
        const ebb_event *event = &trace->events.at[i];
        if (!ebb_refers_to_block(event) || c->passed_on[event->subject])
            continue;
        uint16_t owner = allocating_thread(trace, event->subject);
        thread_stats *stats = &c->threads.at[owner];
        uint64_t size_bytes = trace->blocks.at[event->subject].size_bytes;
        stats->allocated_bytes += event->kind == EBB_EVENT_ALLOC ? size_bytes : 0;
        if (event->thread != owner && i < stats->end) {
            c->passed_on[event->subject] = true;
            stats->passed_on_bytes += size_bytes;
        }
    }
}

/* Independent of op order, since two threads' steps may start at different points of the period. */
static uint64_t kind_hash(const ebb_part *part) {
    ebb_event_range reference = part->steps.steady.at[part->steps.reference];
    uint64_t key = 0;
    for (size_t i = reference.begin; i < reference.end; i++)
        if (part->subtrace.trace.events.at[i].kind == EBB_EVENT_OP)
            key += ebb_mix(part->subtrace.trace.events.at[i].subject + UINT64_C(1));
    return key;
}

/* A smaller request can use a larger planned block, so the largest worker represents its kind. */
static bool is_better_representative(const ebb_part *a, const ebb_part *b) {
    uint64_t a_bytes = a->subtrace.trace.peak_load_bytes,
             b_bytes = b->subtrace.trace.peak_load_bytes;
    if (a_bytes > b_bytes + b_bytes / 100 || b_bytes > a_bytes + a_bytes / 100)
        return a_bytes > b_bytes;
    return a->steps.steady.count > b->steps.steady.count;
}

static void examine_thread(worker_search *c, uint16_t thread) {
    ebb_part part = {0};
    ebb_subtrace_of_thread(c->trace, thread, c->passed_on, &part.subtrace);
    ebb_steps_find(&part.subtrace.trace, &part.steps);
    bool repeats = part.steps.kind == EBB_STEPS_MARKED || part.steps.kind == EBB_STEPS_REPEATED;
    uint64_t key = repeats ? kind_hash(&part) : 0;
    size_t kind = 0;
    while (kind < c->keys.count && c->keys.at[kind] != key)
        kind++;
    if (key && kind == c->keys.count && kind < EBB_MAX_PARTS) {
        EBB_PUSH(c->keys, key);
        EBB_PUSH(c->parts->list, {0});
    }
    if (kind < c->keys.count) {
        ebb_part *best = &c->parts->list.at[kind], other = *best;
        c->threads.at[thread].kind = (uint32_t)kind + 1;
        if (is_better_representative(&part, best)) {
            *best = part;
            part = other;
        }
    }
    ebb_part_free(&part);
}

/* The most threads of a kind (0 for any kind) that were active at once. */
static uint32_t max_concurrent(const worker_search *c, uint32_t kind) {
    uint32_t most = 0;
    EBB_EACH (stats, c->threads) {
        uint32_t count = 0;
        for (size_t i = 0; stats->kind && i < c->threads.count; i++) {
            const thread_stats *other = &c->threads.at[i];
            count += (kind ? other->kind == kind : other->kind != 0) &&
                     other->first <= stats->first && stats->first < other->end;
        }
        most = EBB_MAX(most, count);
    }
    return most;
}

static uint64_t shared_peak_bytes(const worker_search *c) {
    const ebb_trace *trace = c->trace;
    uint64_t load_bytes = 0, peak_bytes = 0;
    EBB_EACH (event, trace->events) {
        if (event->kind > EBB_EVENT_FREE ||
            (!c->passed_on[event->subject] &&
             c->threads.at[allocating_thread(trace, event->subject)].kind))
            continue;
        uint64_t bytes = ebb_round_up(trace->blocks.at[event->subject].size_bytes,
                                      trace->origin.alignment_bytes);
        load_bytes += event->kind == EBB_EVENT_ALLOC ? bytes : -bytes;
        peak_bytes = EBB_MAX(peak_bytes, load_bytes);
    }
    return ebb_round_up(peak_bytes, c->parts->list.at->subtrace.trace.origin.page_bytes);
}

static int largest_first(const void *left, const void *right) {
    const ebb_part *a = left, *b = right;
    EBB_ORDER_BY(b->usage.workers * b->subtrace.trace.peak_load_bytes,
                 a->usage.workers * a->subtrace.trace.peak_load_bytes);
    return EBB_COMPARE(a->subtrace.sources.at[0], b->subtrace.sources.at[0]);
}

/* Whether other threads, such as a data loader, hide a single worker's repetition. */
static bool is_masked_by_other_threads(const ebb_parts *parts, const ebb_steps *whole) {
    size_t own = parts->list.count ? parts->list.at->steps.steady.count : 0;
    return own > 2 && own > 2 * whole->steady.count;
}

/* Threads that alternate in a repeating pattern, like the training loop and autograd, are planned
 * as one program. */
static bool threads_alternate(const ebb_trace *trace, const ebb_steps *whole) {
    size_t steady_events = 0;
    EBB_EACH (range, whole->steady)
        steady_events += range->end - range->begin;
    if (whole->kind != EBB_STEPS_REPEATED || steady_events <= trace->events.count / 2)
        return false;
    ebb_event_range reference = whole->steady.at[whole->reference];
    const ebb_event *first_op = NULL;
    for (size_t i = reference.begin; i < reference.end; i++) {
        const ebb_event *event = &trace->events.at[i];
        if (event->kind != EBB_EVENT_OP)
            continue;
        first_op = first_op ? first_op : event;
        if (event->thread != first_op->thread)
            return true;
    }
    return false;
}

/* Threads that do the same work are independent, even if the scheduler made them alternate. */
static bool has_identical_workers(const ebb_parts *parts) {
    EBB_EACH (part, parts->list)
        if (part->usage.workers > 1)
            return true;
    return false;
}

void ebb_find_worker_threads(const ebb_trace *trace, const ebb_steps *steps, ebb_parts *parts) {
    worker_search c = {trace, .parts = parts};
    if (ebb_is_recording(trace->origin.source) && count_threads(&c) > 1) {
        find_passed_blocks(&c);
        bool marked = false;
        EBB_EACH (stats, c.threads)
            marked |= stats->marks > 1;
        size_t examined = 0;
        /* A thread that passes most of its blocks on, like autograd's, is not a worker. */
        EBB_EACH (stats, c.threads)
            if (stats->ops && (marked ? stats->marks > 1 : !stats->marks) &&
                stats->passed_on_bytes < stats->allocated_bytes - stats->allocated_bytes / 3 &&
                examined++ < MAX_EXAMINED)
                examine_thread(&c, (uint16_t)(stats - c.threads.at));
        EBB_EACH (part, parts->list)
            part->usage.workers = max_concurrent(&c, (uint32_t)(part - parts->list.at) + 1);
        EBB_SORT(parts->list, largest_first);
        if (threads_alternate(trace, steps)
                ? has_identical_workers(parts)
                : max_concurrent(&c, 0) > 1 || is_masked_by_other_threads(parts, steps))
            parts->shared_bytes = shared_peak_bytes(&c);
        else
            ebb_parts_free(parts);
    }
    free(c.threads.at);
    free(c.passed_on);
    free(c.keys.at);
}
