/* Threads that train side by side never interleave the same way twice, but each repeats itself. A
 * worker is a thread with steps of its own; workers whose steps have the same ops are one kind. */
#include "tool/steps/job_parts.h"

enum { MAX_EXAMINED = 256 }; /* threads; each costs a pass over the trace */

typedef struct {
    size_t first, end; /* its events lie here */
    size_t ops, marks;
    uint64_t made_bytes, given_bytes;
    uint32_t kind; /* from 1; 0 if it is no worker */
} thread_life;

typedef struct {
    const ebb_trace *trace;
    EBB_VEC(thread_life) threads;
    bool *given;            /* by block: used by another thread while its maker was still at work */
    EBB_VEC(uint64_t) keys; /* by kind */
    ebb_parts *parts;
} census;

static uint16_t maker_of(const ebb_trace *trace, uint32_t block) {
    return trace->events.at[trace->blocks.at[block].alloc_event].thread;
}

/* Returns how many threads run ops. */
static size_t count_threads(census *c) {
    size_t busy = 0;
    EBB_EACH (event, c->trace->events) {
        size_t index = (size_t)(event - c->trace->events.at);
        while (c->threads.count <= event->thread)
            EBB_PUSH(c->threads, {0});
        thread_life *life = &c->threads.at[event->thread];
        life->first = life->end ? life->first : index;
        life->end = index + 1;
        busy += event->kind == EBB_EVENT_OP && !life->ops++;
        life->marks += event->kind == EBB_EVENT_STEP;
    }
    return busy;
}

static void find_given(census *c) {
    const ebb_trace *trace = c->trace;
    c->given = EBB_NEW(bool, trace->blocks.count);
    for (size_t i = 0; i < trace->events.count; i++) {
        const ebb_event *event = &trace->events.at[i];
        if (!ebb_refers_to_block(event) || c->given[event->subject])
            continue;
        uint16_t maker = maker_of(trace, event->subject);
        thread_life *life = &c->threads.at[maker];
        uint64_t size_bytes = trace->blocks.at[event->subject].size_bytes;
        life->made_bytes += event->kind == EBB_EVENT_ALLOC ? size_bytes : 0;
        if (event->thread != maker && i < life->end) {
            c->given[event->subject] = true;
            life->given_bytes += size_bytes;
        }
    }
}

/* Blind to where in a period the cut fell. */
static uint64_t key_of(const ebb_part *part) {
    ebb_event_range model = part->steps.steady.at[part->steps.reference];
    uint64_t key = 0;
    for (size_t i = model.begin; i < model.end; i++)
        if (part->subtrace.trace.events.at[i].kind == EBB_EVENT_OP)
            key += ebb_mix(part->subtrace.trace.events.at[i].subject + UINT64_C(1));
    return key;
}

/* A smaller request may take a planned slot, so the largest worker stands for its kind. */
static bool stands_better(const ebb_part *a, const ebb_part *b) {
    uint64_t a_bytes = a->subtrace.trace.peak_load_bytes,
             b_bytes = b->subtrace.trace.peak_load_bytes;
    if (a_bytes > b_bytes + b_bytes / 100 || b_bytes > a_bytes + a_bytes / 100)
        return a_bytes > b_bytes;
    return a->steps.steady.count > b->steps.steady.count;
}

static void examine(census *c, uint16_t thread) {
    ebb_part part = {0};
    ebb_subtrace_of_thread(c->trace, thread, c->given, &part.subtrace);
    ebb_steps_find(&part.subtrace.trace, &part.steps);
    bool repeats = part.steps.kind == EBB_STEPS_MARKED || part.steps.kind == EBB_STEPS_REPEATED;
    uint64_t key = repeats ? key_of(&part) : 0;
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
        if (stands_better(&part, best)) {
            *best = part;
            part = other;
        }
    }
    ebb_part_free(&part);
}

/* The most threads of a kind, or with 0 of any kind, that were at work together. */
static uint32_t most_at_once(const census *c, uint32_t kind) {
    uint32_t most = 0;
    EBB_EACH (life, c->threads) {
        uint32_t count = 0;
        for (size_t i = 0; life->kind && i < c->threads.count; i++) {
            const thread_life *other = &c->threads.at[i];
            count += (kind ? other->kind == kind : other->kind != 0) &&
                     other->first <= life->first && life->first < other->end;
        }
        most = EBB_MAX(most, count);
    }
    return most;
}

static uint64_t shared_peak_bytes(const census *c) {
    const ebb_trace *trace = c->trace;
    uint64_t load_bytes = 0, peak_bytes = 0;
    EBB_EACH (event, trace->events) {
        if (event->kind > EBB_EVENT_FREE ||
            (!c->given[event->subject] && c->threads.at[maker_of(trace, event->subject)].kind))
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

/* Whether other threads, such as one that fetches batches, hide a lone worker's regularity. */
static bool is_hidden(const ebb_parts *parts, const ebb_steps *whole) {
    size_t own = parts->list.count ? parts->list.at->steps.steady.count : 0;
    return own > 2 && own > 2 * whole->steady.count;
}

/* Threads whose turns repeat as a whole, as those of a training loop and of autograd do, are one
 * program. */
static bool take_turns(const ebb_trace *trace, const ebb_steps *whole) {
    size_t steady_events = 0;
    EBB_EACH (stretch, whole->steady)
        steady_events += stretch->end - stretch->begin;
    if (whole->kind != EBB_STEPS_REPEATED || steady_events <= trace->events.count / 2)
        return false;
    ebb_event_range model = whole->steady.at[whole->reference];
    const ebb_event *first_op = NULL;
    for (size_t i = model.begin; i < model.end; i++) {
        const ebb_event *event = &trace->events.at[i];
        if (event->kind != EBB_EVENT_OP)
            continue;
        first_op = first_op ? first_op : event;
        if (event->thread != first_op->thread)
            return true;
    }
    return false;
}

void ebb_find_worker_threads(const ebb_trace *trace, const ebb_steps *steps, ebb_parts *parts) {
    census c = {trace, .parts = parts};
    if (ebb_is_recording(trace->origin.source) && count_threads(&c) > 1 &&
        !take_turns(trace, steps)) {
        find_given(&c);
        bool marked = false;
        EBB_EACH (life, c.threads)
            marked |= life->marks > 1;
        size_t examined = 0;
        /* A thread that hands most of its blocks on is a stage, as autograd's is. */
        EBB_EACH (life, c.threads)
            if (life->ops && (marked ? life->marks > 1 : !life->marks) &&
                life->given_bytes < life->made_bytes - life->made_bytes / 3 &&
                examined++ < MAX_EXAMINED)
                examine(&c, (uint16_t)(life - c.threads.at));
        EBB_EACH (part, parts->list)
            part->usage.workers = most_at_once(&c, (uint32_t)(part - parts->list.at) + 1);
        EBB_SORT(parts->list, largest_first);
        if (most_at_once(&c, 0) > 1 || is_hidden(parts, steps))
            parts->shared_bytes = shared_peak_bytes(&c);
        else
            ebb_parts_free(parts);
    }
    free(c.threads.at);
    free(c.given);
    free(c.keys.at);
}
