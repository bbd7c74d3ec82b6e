/* Layers and evaluation loops repeat too, but only a training step returns to the peak load. So the
 * search starts at the peak: one period away there must be an equal event at an equal load. */
#include "tool/steps/unmarked_steps.h"

#include "tool/steps/repeat_kernels.h"
#include "tool/steps/step_signature.h"

enum {
    LEAK_DIVISOR = 10000, /* a step may leak this fraction of the peak and still repeat */
    WORK_PER_EVENT = 64,  /* comparisons allowed, so that near misses cannot take quadratic time */
};

/* How blocks are compared. A long-lived block is one that lives for most of the trace. */
typedef enum {
    BY_IDENTITY, /* long-lived blocks by identity, the rest by size */
    BY_SIZE,
    BY_LIFETIME, /* long-lived blocks by identity, the rest all equal */
} block_key;

/* The trace as a string to search, with one token an event. */
typedef struct {
    size_t count;
    uint64_t *token; /* a hash of the event's kind, and its block's key or op's name */
    uint64_t *hash;  /* hash[i] is that of the first i tokens */
    int64_t *load_bytes;
} token_list;

static void tokens_make(const ebb_trace *trace, block_key by, token_list *tokens) {
    size_t count = trace->events.count;
    *tokens = (token_list){count, EBB_NEW(uint64_t, count), EBB_NEW(uint64_t, count + 1),
                           EBB_NEW(int64_t, count)};
    int64_t load_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const ebb_event *event = &trace->events.at[i];
        uint64_t detail = event->kind == EBB_EVENT_OP ? event->subject : 0;
        if (ebb_refers_to_block(event)) {
            const ebb_block *block = &trace->blocks.at[event->subject];
            bool long_lived = by != BY_SIZE &&
                              2 * (EBB_MIN(block->free_event, count) - block->alloc_event) > count;
            uint64_t size_bytes = by == BY_LIFETIME ? 0 : block->size_bytes;
            detail = long_lived ? EBB_MAX_BLOCK_BYTES + 1 + event->subject : size_bytes;
        }
        int64_t change = ebb_load_change(trace, event);
        tokens->token[i] = ebb_event_token(event, detail);
        tokens->hash[i + 1] = ebb_rolling_hash(tokens->hash[i], tokens->token[i]);
        tokens->load_bytes[i] = load_bytes += by == BY_LIFETIME ? EBB_COMPARE(change, 0) : change;
    }
}

static void tokens_free(token_list *tokens) {
    free(tokens->token);
    free(tokens->hash);
    free(tokens->load_bytes);
}

static uint64_t tokens_hash(const token_list *tokens, ebb_event_range range) {
    return tokens->hash[range.end] -
           tokens->hash[range.begin] * ebb_rolling_hash_factor(range.end - range.begin);
}

static size_t tokens_peak(const token_list *tokens, ebb_event_range range) {
    size_t peak = range.begin;
    for (size_t i = range.begin; i < range.end; i++)
        if (tokens->load_bytes[i] > tokens->load_bytes[peak])
            peak = i;
    return peak;
}

/* The longest range around `at` that repeats with this period. */
static ebb_event_range run_around(const token_list *tokens, size_t at, size_t period) {
    const uint64_t *token = tokens->token;
    ebb_event_range run = {at, at + period};
    while (run.begin > 0 && token[run.begin - 1] == token[run.begin - 1 + period])
        run.begin--;
    while (run.end < tokens->count && token[run.end] == token[run.end - period])
        run.end++;
    return run;
}

static bool follows_an_op(const ebb_trace *trace, size_t last) {
    while (last > 0 && trace->events.at[last].kind == EBB_EVENT_FREE)
        last--;
    return trace->events.at[last].kind == EBB_EVENT_OP_END;
}

/* Where a step should start within a repeating run: at the lowest load that loses no whole repeat.
 * In a trace with ops, only frees may lie between an op's end and the start, since the runtime
 * recognises a step by that op's end. */
static size_t choose_start(const ebb_trace *trace, const token_list *tokens, ebb_event_range run,
                           size_t period) {
    size_t slack = (run.end - run.begin) % period, start = SIZE_MAX;
    for (size_t i = run.begin; i < run.begin + period; i++) {
        if (start != SIZE_MAX && i > run.begin + slack)
            break;
        size_t last = i + period - 1;
        if (trace->counts[EBB_EVENT_OP] && !follows_an_op(trace, last))
            continue;
        if (start == SIZE_MAX || tokens->load_bytes[last] < tokens->load_bytes[start + period - 1])
            start = i;
    }
    return start == SIZE_MAX ? run.begin : start;
}

static void list_repeats(const ebb_pauses *pauses, const token_list *tokens, size_t start,
                         size_t period, ebb_steps *steps) {
    uint64_t wanted = tokens_hash(tokens, (ebb_event_range){start, start + period});
    uint64_t factor = ebb_rolling_hash_factor(period);
    steps->steady.count = 0;
    for (size_t i = 0; i + period <= tokens->count;)
        if (tokens->hash[i + period] - tokens->hash[i] * factor == wanted &&
            !ebb_is_paused_in(pauses, i, i + period + 1)) {
            EBB_PUSH(steps->steady, {i, i + period});
            i += period;
        } else {
            i++;
        }
}

/* Ops also repeat within one step, and may contain the peak. But repeated layers use different
 * weights each time, and a run of similar ops leaves earlier blocks live for later use. */
static bool is_part_of_a_step(const ebb_trace *trace, ebb_event_range run, size_t period) {
    const ebb_event *events = trace->events.at;
    bool *seen = EBB_NEW(bool, trace->blocks.count);
    double same_bytes = 0, other_bytes = 0, waiting_bytes = 0;
    bool allocates = false, continues = false;
    for (size_t i = run.begin; i < trace->events.count; i++) {
        allocates |= i < run.end && events[i].kind == EBB_EVENT_ALLOC;
        continues |= i >= run.end && ebb_is_access(&events[i]);
        if (!ebb_is_access(&events[i]))
            continue;
        const ebb_block *block = &trace->blocks.at[events[i].subject];
        if (block->alloc_event >= run.begin || block->free_event < run.end)
            continue;
        double bytes = (double)block->size_bytes;
        if (i + period < run.end)
            *(events[i].subject == events[i + period].subject ? &same_bytes : &other_bytes) +=
                bytes;
        else if (i >= run.end && !seen[events[i].subject])
            waiting_bytes += bytes;
        seen[events[i].subject] = true;
    }
    free(seen);
    /* A GPU recording covers a whole program, so a loop that fills most of it is the main loop,
     * whatever runs afterwards. */
    if (trace->origin.source == EBB_SOURCE_CUDA && 2 * (run.end - run.begin) > trace->events.count)
        return other_bytes > same_bytes;
    return other_bytes > same_bytes || (!allocates && continues) ||
           4 * waiting_bytes > (double)trace->peak_load_bytes;
}

/* A step has a forward and a backward pass, or at least fetches its input outside the model. */
static bool is_within_one_phase(const ebb_trace *trace, size_t begin, size_t period) {
    unsigned phases = 0;
    for (size_t i = begin; i < begin + period; i++)
        if (trace->events.at[i].kind == EBB_EVENT_ALLOC)
            phases |= 1U << trace->blocks.at[trace->events.at[i].subject].phase;
    return phases > 1U << EBB_PHASE_UNKNOWN && !(phases & (phases - 1));
}

/* A snapshot has no ops, so a loop over one temporary would otherwise pass for steps. */
static bool repeats_one_size(const ebb_trace *trace, size_t begin, size_t period) {
    const ebb_event *events = &trace->events.at[begin];
    bool same = trace->origin.source == EBB_SOURCE_SNAPSHOT;
    for (size_t i = 1; same && i < period; i++)
        same = llabs(ebb_load_change(trace, &events[i])) == llabs(ebb_load_change(trace, events));
    return same;
}

/* The repeats must cover at least `min_fraction` of the trace. */
static bool search(const ebb_trace *trace, const token_list *tokens, size_t peak,
                   double min_fraction, ebb_steps *steps) {
    size_t count = tokens->count, work = 0;
    int64_t drift_bytes = tokens->load_bytes[peak] / LEAK_DIVISOR;
    for (size_t period = 2; period <= count / 2 && work < WORK_PER_EVENT * count; period++)
        for (int back = 0; back < 2; back++) {
            if (back ? peak < period : peak + period >= count)
                continue;
            size_t at = back ? peak - period : peak;
            int64_t growth_bytes = tokens->load_bytes[at + period] - tokens->load_bytes[at];
            if (tokens->token[at] != tokens->token[at + period] || growth_bytes < 0 ||
                growth_bytes > drift_bytes)
                continue;
            ebb_event_range run = run_around(tokens, at, period);
            size_t repeats = (run.end - run.begin) / period;
            work += run.end - run.begin - period;
            if (repeats < 2 || (repeats == 2 && 2 * (run.end - run.begin) < count))
                continue;
            work += count;
            if (is_within_one_phase(trace, run.begin, period) ||
                repeats_one_size(trace, run.begin, period) ||
                (trace->counts[EBB_EVENT_OP] && is_part_of_a_step(trace, run, period)))
                continue;
            list_repeats(&trace->pauses, tokens, choose_start(trace, tokens, run, period), period,
                         steps);
            if ((double)(steps->steady.count * period) >= min_fraction * (double)count &&
                ebb_repeats_hold_kernels(trace, steps))
                return true;
        }
    steps->steady.count = 0;
    return false;
}

static bool search_by(const ebb_trace *trace, block_key by, ebb_steps *steps) {
    size_t count = trace->events.count;
    if (count < 4)
        return false;
    token_list tokens;
    tokens_make(trace, by, &tokens);
    /* Set-up, or something done once at the end, may rise above the peak that recurs. */
    size_t later_peak = tokens_peak(&tokens, (ebb_event_range){count / 2, count - count / 8});
    bool found = (by != BY_LIFETIME && search(trace, &tokens, trace->peak_event, 0.25, steps)) ||
                 search(trace, &tokens, later_peak, 0.5, steps);
    tokens_free(&tokens);
    return found;
}

/* A plain CUDA program may allocate everything once and then launch one kernel on equal-sized
 * blocks, so only block identity separates its layers from its steps. If sizes vary, some steps may
 * be equal by chance, so a recording is also searched ignoring sizes, and more repeats win. */
bool ebb_find_unmarked_steps(const ebb_trace *trace, ebb_steps *steps) {
    bool found =
        (trace->origin.source == EBB_SOURCE_CUDA && search_by(trace, BY_IDENTITY, steps)) ||
        search_by(trace, BY_SIZE, steps);
    ebb_steps varied = {0};
    if (ebb_is_recording(trace->origin.source) && trace->counts[EBB_EVENT_OP] &&
        search_by(trace, BY_LIFETIME, &varied) && varied.steady.count > steps->steady.count + 1) {
        ebb_steps sized = *steps;
        steps->steady = varied.steady;
        varied.steady = sized.steady;
        found = true;
    }
    ebb_steps_free(&varied);
    return found;
}
