#include "tool/steps/steps.h"

#include "tool/steps/step_signature.h"
#include "tool/steps/unmarked_steps.h"

enum { MAX_MARKS_PER_CYCLE = 4096, MAX_MARKS_COMPARED = 4 * MAX_MARKS_PER_CYCLE };
enum { LEAK_DIVISOR = 20 };

/* Whether two steps end with the same load, up to a small leak: measured in bytes, or in blocks if
 * their sizes vary. */
static bool ends_at_similar_load(const ebb_step_signature *step, const ebb_step_signature *earlier,
                                 int64_t leak_bytes) {
    int64_t growth_bytes = step->end_bytes - earlier->end_bytes;
    int64_t growth = step->end_blocks - earlier->end_blocks;
    return (growth_bytes >= 0 && growth_bytes <= leak_bytes) ||
           (step->hashes[EBB_MATCH_EXACT] != earlier->hashes[EBB_MATCH_EXACT] && growth >= 0 &&
            growth <= earlier->end_blocks / LEAK_DIVISOR);
}

/* A program with several optimizers marks several times a step. Returns the smallest number of
 * marks after which most intervals repeat, or SIZE_MAX.
 *
 * Per-layer optimizers run during the backward pass also give matching intervals, but those end at
 * different loads. If some interval matches its neighbour, or all update the same weights, a longer
 * period needs more evidence, since irregular steps may line up by chance. */
static size_t find_mark_period(const ebb_step_signatures *marked, ebb_match_level level,
                               int64_t leak_bytes) {
    size_t count = EBB_MIN(marked->count, MAX_MARKS_COMPARED);
    const ebb_step_signature *last = marked->at + (marked->count - count);
    bool strict = false, whole = count > 1 && last->updates;
    for (size_t i = 1; i < count; i++)
        whole &= last[i].updates == last->updates;
    size_t longest = EBB_MIN(whole ? count / 2 : 2 * count / 3, MAX_MARKS_PER_CYCLE);
    for (size_t span = 1; span <= longest; span++) {
        size_t similar = 0;
        for (size_t i = span; i < count; i++)
            similar += last[i].hashes[level] == last[i - span].hashes[level] &&
                       ends_at_similar_load(&last[i], &last[i - span], leak_bytes);
        if (strict ? 4 * similar >= 3 * (count - span) && similar + 1 >= span
                   : 2 * similar >= count - span)
            return span;
        strict |= span == 1 && (similar || whole);
    }
    return SIZE_MAX;
}

/* Ops on small blocks do not lengthen the cycle, since the runtime stays on plan with or without
 * them. */
static size_t marks_per_cycle(const ebb_trace *trace, const ebb_step_signatures *marked) {
    int64_t leak_bytes = (int64_t)trace->peak_load_bytes / LEAK_DIVISOR;
    size_t span = find_mark_period(marked, EBB_MATCH_OPS, leak_bytes);
    size_t major_span = span > 1 ? find_mark_period(marked, EBB_MATCH_MAJOR_OPS, leak_bytes) : span;
    span = EBB_MIN(span, major_span);
    if (span == SIZE_MAX)
        span = find_mark_period(marked, EBB_MATCH_WEIGHT_OPS, leak_bytes);
    return span == SIZE_MAX ? 1 : span;
}

static bool peaks_higher(const ebb_step_signature *a, const ebb_step_signature *b) {
    return a->peak_bytes - b->peak_bytes > b->peak_bytes / 100;
}

static size_t length_of(const ebb_step_signature *step) {
    return step->range.end - step->range.begin;
}

/* One of the most common steps at a match level. Ties go to the highest peak; if peaks are within
 * 1%, to the shorter step, since the longer one logs or checks something. */
static ebb_step_signature most_common(const ebb_step_signatures *cycles, ebb_match_level level,
                                      uint32_t *best_count) {
    ebb_map seen = {0};
    ebb_step_signature best = {0};
    *best_count = 0;
    EBB_EACH (cycle, *cycles) {
        uint32_t count = ebb_map_get(&seen, cycle->hashes[level]);
        count = count == EBB_NONE ? 1 : count + 1;
        ebb_map_put(&seen, cycle->hashes[level], count);
        bool better = peaks_higher(cycle, &best) ||
                      (!peaks_higher(&best, cycle) && length_of(cycle) <= length_of(&best));
        if (count > *best_count || (count == *best_count && better)) {
            best = *cycle;
            *best_count = count;
        }
    }
    ebb_map_free(&seen);
    return best;
}

/* Keeps the steps that match `chosen` at this level. Others that have the same ops or train the
 * same weights go to steps->similar. */
static void keep_matching(ebb_step_signatures *cycles, ebb_step_signature chosen,
                          ebb_match_level level, ebb_steps *steps) {
    size_t kept = 0;
    EBB_EACH (cycle, *cycles)
        if (cycle->hashes[level] == chosen.hashes[level])
            cycles->at[kept++] = *cycle;
        else if (cycle->hashes[EBB_MATCH_OPS] == chosen.hashes[EBB_MATCH_OPS] ||
                 (chosen.updates &&
                  cycle->hashes[EBB_MATCH_WEIGHT_OPS] == chosen.hashes[EBB_MATCH_WEIGHT_OPS]))
            EBB_PUSH(steps->similar, cycle->range);
    cycles->count = kept;
}

/* Groups the intervals between marks by `span`, counting back from the last mark. Groups that
 * overlap a pause are dropped. */
static ebb_step_signatures list_cycles(const ebb_pauses *pauses, const ebb_step_signatures *marked,
                                       size_t span) {
    ebb_step_signatures cycles = {0};
    uint64_t last =
        marked->count + ebb_skipped_steps(pauses, marked->at[marked->count - 1].range.end - 1);
    for (size_t i = 0; i + span <= marked->count; i++) {
        size_t begin = marked->at[i].range.begin, end = marked->at[i + span - 1].range.end;
        if ((last - i - ebb_skipped_steps(pauses, begin)) % span == 0 &&
            !ebb_is_paused_in(pauses, begin, end))
            EBB_PUSH(cycles, ebb_step_signatures_combine(&marked->at[i], span));
    }
    return cycles;
}

/* The steady steps are those with the most common ops. If their sizes vary, an op's scratch
 * allocations may too, so the largest step is chosen. */
static void choose_steady(ebb_step_signatures cycles, ebb_steps *steps) {
    uint32_t count, same_count;
    ebb_step_signature chosen = most_common(&cycles, EBB_MATCH_OPS, &count);
    steps->irregular = count == 1 && cycles.count > 1;
    keep_matching(&cycles, chosen, EBB_MATCH_OPS, steps);
    chosen = most_common(&cycles, EBB_MATCH_EXACT, &same_count);
    EBB_EACH (cycle, cycles)
        if (2 * same_count <= count && peaks_higher(cycle, &chosen))
            chosen = *cycle;
    keep_matching(&cycles, chosen, EBB_MATCH_EVENTS, steps);
    EBB_EACH (cycle, cycles)
        EBB_PUSH(steps->steady, cycle->range);
}

size_t ebb_count_timed_steps(const ebb_trace *trace, const ebb_event_range *all, size_t count) {
    while (trace->gpu.timed_events && count > 1 && all[count - 1].end > trace->gpu.timed_events)
        count--;
    return count;
}

static int64_t median_ns(const ebb_trace *trace, const ebb_event_range *all, size_t count) {
    count = ebb_count_timed_steps(trace, all, count);
    int64_t *times_ns = EBB_NEW(int64_t, count);
    for (size_t i = 0; i < count; i++)
        times_ns[i] = ebb_event_range_ns(trace, all[i]);
    int64_t median = ebb_median(times_ns, count);
    free(times_ns);
    return median;
}

/* The events before the first mark include set-up, so they are not compared. */
static bool find_marked(const ebb_trace *trace, ebb_steps *steps) {
    ebb_step_signatures marked = ebb_step_signatures_make(trace),
                        whole = list_cycles(&trace->pauses, &marked, 1);
    ebb_step_signatures cycles =
        whole.count ? list_cycles(&trace->pauses, &marked, marks_per_cycle(trace, &whole))
                    : (ebb_step_signatures){0};
    if (cycles.count) {
        choose_steady(cycles, steps);
        ebb_event_range *all = EBB_NEW(ebb_event_range, whole.count);
        for (size_t i = 0; i < whole.count; i++)
            all[i] = whole.at[i].range;
        steps->step_ns = median_ns(trace, all, whole.count);
        free(all);
    }
    free(cycles.at);
    free(whole.at);
    free(marked.at);
    return cycles.count;
}

/* Prefers a step with steady neighbours, which show the lifetimes of blocks that cross its ends. */
static size_t choose_reference(const ebb_steps *steps) {
    const ebb_event_range *steady = steps->steady.at;
    size_t count = steps->steady.count, reference = 0;
    int best = -1;
    for (size_t i = 0; i < count; i++) {
        int neighbours = 2 * (i > 0 && steady[i - 1].end == steady[i].begin) +
                         (i + 1 < count && steady[i].end == steady[i + 1].begin);
        if (neighbours > best) {
            best = neighbours;
            reference = i;
        }
    }
    return reference;
}

void ebb_steps_choose_reference(const ebb_trace *trace, ebb_steps *steps) {
    steps->reference = choose_reference(steps);
    ebb_event_range reference = steps->steady.at[steps->reference];
    for (size_t i = 0; i < reference.end; i++) {
        const ebb_event *event = &trace->events.at[i];
        if (i < reference.begin)
            steps->marks_before += event->kind == EBB_EVENT_STEP;
        else
            steps->period_events += ebb_refers_to_block(event);
    }
}

static void use_profiler_steps(const ebb_allocator_history *history, ebb_steps *steps) {
    int64_t *times_ns = EBB_NEW(int64_t, history->steps.count);
    for (size_t i = 0; i < history->steps.count; i++)
        times_ns[i] = history->steps.at[i].end_ns - history->steps.at[i].begin_ns;
    steps->count = history->steps.count;
    steps->step_ns = ebb_median(times_ns, steps->count);
    free(times_ns);
}

void ebb_steps_find(const ebb_trace *trace, ebb_steps *steps) {
    *steps = (ebb_steps){.count = trace->counts[EBB_EVENT_STEP], .step_ns = -1};
    if (steps->count >= 2 && find_marked(trace, steps)) {
        steps->kind = EBB_STEPS_MARKED;
    } else if (steps->count == 0 && trace->origin.source != EBB_SOURCE_BUFFERS &&
               ebb_find_unmarked_steps(trace, steps)) {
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
    if (trace->history.steps.count)
        use_profiler_steps(&trace->history, steps);
    if (!ebb_is_timed(trace))
        steps->step_ns = -1;
    ebb_steps_choose_reference(trace, steps);
}

void ebb_steps_free(ebb_steps *steps) {
    free(steps->steady.at);
    free(steps->similar.at);
    *steps = (ebb_steps){0};
}

ebb_event_range ebb_step_boundaries(const ebb_trace *trace, ebb_event_range range) {
    size_t first = range.begin, last = EBB_MIN(range.end, trace->events.count - 1);
    if (first > 0 && trace->events.at[first - 1].kind == EBB_EVENT_STEP) {
        first--;
        last = range.end - 1;
    } else if (first > 0 && range.end == trace->events.count) {
        first--;
    }
    return (ebb_event_range){first, last};
}

int64_t ebb_event_range_ns(const ebb_trace *trace, ebb_event_range range) {
    if (range.begin == range.end)
        return 0;
    ebb_event_range cuts = ebb_step_boundaries(trace, range);
    return EBB_MAX(trace->events.at[cuts.end].time_ns - trace->events.at[cuts.begin].time_ns, 0);
}

int64_t ebb_steady_ns(const ebb_trace *trace, const ebb_steps *steps) {
    return median_ns(trace, steps->steady.at, steps->steady.count);
}
