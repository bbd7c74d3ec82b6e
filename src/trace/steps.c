#include "trace/steps.h"

#include "trace/period.h"

enum { MAX_MARKS_PER_CYCLE = 4096, MAX_MARKS_COMPARED = 4 * MAX_MARKS_PER_CYCLE };

/* The steps between marks. What precedes the first mark includes set-up, and is not one of them. */
typedef EBB_VEC(ebb_stretch) stretches;

/* Several optimizers mark several times a step: the least distance at which most steps recur. An
 * optimizer for each layer, run during the backward pass, makes like stretches too, but they end at
 * other loads, where steps differ by no more than a leak. Once some step has repeated its
 * neighbour, a longer cycle needs better proof, since irregular steps may line up by chance. */
static size_t marks_per_cycle(const ebb_tokens *tokens, const stretches *marked,
                              int64_t leak_bytes) {
    size_t count = EBB_MIN(marked->count, MAX_MARKS_COMPARED), found = 0;
    const ebb_stretch *last = marked->at + (marked->count - count);
    uint64_t *hashes = EBB_NEW(uint64_t, count);
    for (size_t i = 0; i < count; i++)
        hashes[i] = ebb_tokens_hash(tokens, last[i]);
    bool doubtful = false;
    for (size_t span = 1; !found && 3 * span <= 2 * count && span <= MAX_MARKS_PER_CYCLE; span++) {
        size_t alike = 0;
        for (size_t i = span; i < count; i++) {
            int64_t growth_bytes =
                tokens->load_bytes[last[i].end - 1] - tokens->load_bytes[last[i - span].end - 1];
            alike +=
                hashes[i] == hashes[i - span] && growth_bytes >= 0 && growth_bytes <= leak_bytes;
        }
        bool recurs = doubtful ? 4 * alike >= 3 * (count - span) && alike + 1 >= span
                               : 2 * alike >= count - span;
        found = recurs ? span : 0;
        doubtful |= span == 1 && alike;
    }
    free(hashes);
    return found ? found : 1;
}

/* The commonest shape is the steady one. Among equals it is that with the highest peak; and where
 * peaks are within a hundredth, the shorter, since the other logs or checks something. */
static void choose_steady(const ebb_trace *trace, const ebb_tokens *tokens, const stretches *marked,
                          ebb_steps *steps) {
    size_t span = marks_per_cycle(tokens, marked, (int64_t)trace->peak_load_bytes / 20);
    stretches cycles = {0};
    for (size_t i = marked->count % span; i < marked->count; i += span)
        EBB_PUSH(cycles, {marked->at[i].begin, marked->at[i + span - 1].end});

    ebb_map seen = {0};
    uint64_t best_hash = 0;
    uint32_t best_count = 0;
    int64_t best_bytes = 0;
    size_t best_length = SIZE_MAX;
    EBB_EACH (cycle, cycles) {
        uint64_t hash = ebb_tokens_hash(tokens, *cycle);
        uint32_t count = ebb_map_get(&seen, hash);
        count = count == EBB_NONE ? 1 : count + 1;
        ebb_map_put(&seen, hash, count);
        int64_t peak_bytes = tokens->load_bytes[ebb_tokens_peak(tokens, *cycle)];
        size_t length = cycle->end - cycle->begin;
        bool better = llabs(peak_bytes - best_bytes) > best_bytes / 100 ? peak_bytes > best_bytes
                                                                        : length <= best_length;
        if (count > best_count || (count == best_count && better)) {
            best_length = length;
            best_hash = hash;
            best_count = count;
            best_bytes = peak_bytes;
        }
    }
    EBB_EACH (cycle, cycles)
        if (ebb_tokens_hash(tokens, *cycle) == best_hash)
            EBB_PUSH(steps->steady, *cycle);
    steps->irregular = best_count == 1 && cycles.count > 1;
    ebb_map_free(&seen);
    free(cycles.at);
}

size_t ebb_timed_stretches(const ebb_trace *trace, const ebb_stretch *all, size_t count) {
    while (trace->gpu.timed_events && count > 1 && all[count - 1].end > trace->gpu.timed_events)
        count--;
    return count;
}

static int64_t median_ns(const ebb_trace *trace, const ebb_stretch *all, size_t count) {
    count = ebb_timed_stretches(trace, all, count);
    int64_t *times_ns = EBB_NEW(int64_t, count);
    for (size_t i = 0; i < count; i++)
        times_ns[i] = ebb_stretch_ns(trace, all[i]);
    int64_t median = ebb_median(times_ns, count);
    free(times_ns);
    return median;
}

static void find_marked(const ebb_trace *trace, const ebb_tokens *tokens, ebb_steps *steps) {
    stretches marked = {0};
    EBB_RESERVE(marked, trace->counts[EBB_EVENT_STEP]);
    for (size_t i = 0, begin = 0; i < trace->events.count; i++)
        if (trace->events.at[i].kind == EBB_EVENT_STEP) {
            if (begin)
                EBB_PUSH(marked, {begin, i + 1});
            begin = i + 1;
        }
    choose_steady(trace, tokens, &marked, steps);
    steps->kind = EBB_STEPS_MARKED;
    steps->step_ns = median_ns(trace, marked.at, marked.count);
    free(marked.at);
}

/* Blocks that cross a boundary show best in a stretch with steady neighbours. */
static size_t choose_model(const ebb_steps *steps) {
    const ebb_stretch *steady = steps->steady.at;
    size_t count = steps->steady.count, model = 0;
    int best = -1;
    for (size_t i = 0; i < count; i++) {
        int neighbours = 2 * (i > 0 && steady[i - 1].end == steady[i].begin) +
                         (i + 1 < count && steady[i].end == steady[i + 1].begin);
        if (neighbours > best) {
            best = neighbours;
            model = i;
        }
    }
    return model;
}

static void take_profilers_steps(const ebb_history *history, ebb_steps *steps) {
    int64_t *times_ns = EBB_NEW(int64_t, history->steps.count);
    for (size_t i = 0; i < history->steps.count; i++)
        times_ns[i] = history->steps.at[i].end_ns - history->steps.at[i].begin_ns;
    steps->count = history->steps.count;
    steps->step_ns = ebb_median(times_ns, steps->count);
    free(times_ns);
}

void ebb_steps_find(const ebb_trace *trace, ebb_steps *steps) {
    ebb_tokens tokens;
    ebb_tokens_make(trace, false, &tokens);
    *steps = (ebb_steps){.count = trace->counts[EBB_EVENT_STEP], .step_ns = -1};
    if (steps->count >= 2) {
        find_marked(trace, &tokens, steps);
    } else if (steps->count == 0 && trace->origin.source != EBB_SOURCE_BUFFERS &&
               ebb_period_find(trace, &tokens, steps)) {
        steps->kind = EBB_STEPS_REPEATED;
        steps->count = steps->steady.count;
        steps->step_ns = ebb_steady_ns(trace, steps);
    } else {
        EBB_PUSH(steps->steady, {0, trace->events.count});
        bool whole_step = trace->origin.source == EBB_SOURCE_ACCESSES ||
                          trace->origin.source == EBB_SOURCE_EXECUTION;
        if (whole_step && trace->counts[EBB_EVENT_OP]) {
            steps->kind = EBB_STEPS_SINGLE;
            steps->count = 1;
            steps->step_ns = ebb_steady_ns(trace, steps);
        }
    }
    ebb_tokens_free(&tokens);
    if (trace->history.steps.count)
        take_profilers_steps(&trace->history, steps);
    if (!ebb_is_timed(trace))
        steps->step_ns = -1;

    steps->model = choose_model(steps);
    ebb_stretch model = steps->steady.at[steps->model];
    for (size_t i = 0; i < model.end; i++) {
        const ebb_event *event = &trace->events.at[i];
        if (i < model.begin)
            steps->marks_before += event->kind == EBB_EVENT_STEP;
        else
            steps->period_events += ebb_names_block(event);
    }
}

void ebb_steps_free(ebb_steps *steps) {
    free(steps->steady.at);
    *steps = (ebb_steps){0};
}

int64_t ebb_stretch_ns(const ebb_trace *trace, ebb_stretch stretch) {
    const ebb_event *events = trace->events.at;
    if (stretch.begin == stretch.end)
        return 0;
    /* From one cut to the next: mark to mark, or else first event to the next stretch's first. */
    size_t first = stretch.begin, last = EBB_MIN(stretch.end, trace->events.count - 1);
    if (first > 0 && events[first - 1].kind == EBB_EVENT_STEP) {
        first--;
        last = stretch.end - 1;
    } else if (first > 0 && stretch.end == trace->events.count) {
        first--;
    }
    return EBB_MAX(events[last].time_ns - events[first].time_ns, 0);
}

int64_t ebb_steady_ns(const ebb_trace *trace, const ebb_steps *steps) {
    return median_ns(trace, steps->steady.at, steps->steady.count);
}
