#include "tool/steps/steps.h"

#include "tool/steps/step_signature.h"
#include "tool/steps/unmarked_steps.h"

enum { MAX_MARKS_PER_CYCLE = 4096, MAX_MARKS_COMPARED = 4 * MAX_MARKS_PER_CYCLE };
enum { LEAK_DIVISOR = 20 };

/* Steps differ by no more than a leak: in bytes, or where their sizes vary, in blocks. */
static bool ends_alike(const ebb_step_signature *step, const ebb_step_signature *earlier,
                       int64_t leak_bytes) {
    int64_t growth_bytes = step->end_bytes - earlier->end_bytes;
    int64_t growth = step->end_blocks - earlier->end_blocks;
    return (growth_bytes >= 0 && growth_bytes <= leak_bytes) ||
           (step->hashes[EBB_MATCH_EXACT] != earlier->hashes[EBB_MATCH_EXACT] && growth >= 0 &&
            growth <= earlier->end_blocks / LEAK_DIVISOR);
}

/* Several optimizers mark several times a step: the least distance at which most steps recur, or
 * SIZE_MAX. An optimizer for each layer, run during the backward pass, makes like stretches too,
 * but they end at other loads. Once some step has repeated its neighbour, or if each updates the
 * same weights, a longer cycle needs better proof, since irregular steps may line up by chance. */
static size_t least_span(const ebb_step_signatures *marked, ebb_match_level view,
                         int64_t leak_bytes) {
    size_t count = EBB_MIN(marked->count, MAX_MARKS_COMPARED);
    const ebb_step_signature *last = marked->at + (marked->count - count);
    bool doubtful = false, whole = count > 1 && last->updates;
    for (size_t i = 1; i < count; i++)
        whole &= last[i].updates == last->updates;
    size_t longest = EBB_MIN(whole ? count / 2 : 2 * count / 3, MAX_MARKS_PER_CYCLE);
    for (size_t span = 1; span <= longest; span++) {
        size_t alike = 0;
        for (size_t i = span; i < count; i++)
            alike += last[i].hashes[view] == last[i - span].hashes[view] &&
                     ends_alike(&last[i], &last[i - span], leak_bytes);
        if (doubtful ? 4 * alike >= 3 * (count - span) && alike + 1 >= span
                     : 2 * alike >= count - span)
            return span;
        doubtful |= span == 1 && (alike || whole);
    }
    return SIZE_MAX;
}

/* Slight ops make no cycle, since the runtime stays on plan with them or without. */
static size_t marks_per_cycle(const ebb_trace *trace, const ebb_step_signatures *marked) {
    int64_t leak_bytes = (int64_t)trace->peak_load_bytes / LEAK_DIVISOR;
    size_t span = least_span(marked, EBB_MATCH_OPS, leak_bytes);
    size_t weighty = span > 1 ? least_span(marked, EBB_MATCH_MAJOR_OPS, leak_bytes) : span;
    span = EBB_MIN(span, weighty);
    if (span == SIZE_MAX)
        span = least_span(marked, EBB_MATCH_WEIGHT_OPS, leak_bytes);
    return span == SIZE_MAX ? 1 : span;
}

static bool peaks_higher(const ebb_step_signature *a, const ebb_step_signature *b) {
    return a->peak_bytes - b->peak_bytes > b->peak_bytes / 100;
}

static size_t length_of(const ebb_step_signature *shape) {
    return shape->stretch.end - shape->stretch.begin;
}

/* One of the commonest in a view. Among equals it is that with the highest peak; and where peaks
 * are within a hundredth, the shorter, since the other logs or checks something. */
static ebb_step_signature commonest(const ebb_step_signatures *cycles, ebb_match_level view,
                                    uint32_t *best_count) {
    ebb_map seen = {0};
    ebb_step_signature best = {0};
    *best_count = 0;
    EBB_EACH (cycle, *cycles) {
        uint32_t count = ebb_map_get(&seen, cycle->hashes[view]);
        count = count == EBB_NONE ? 1 : count + 1;
        ebb_map_put(&seen, cycle->hashes[view], count);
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

/* Those that differ in the view, but have the same ops or train the same weights, are set aside. */
static void keep_alike(ebb_step_signatures *cycles, ebb_step_signature like, ebb_match_level view,
                       ebb_steps *steps) {
    size_t kept = 0;
    EBB_EACH (cycle, *cycles)
        if (cycle->hashes[view] == like.hashes[view])
            cycles->at[kept++] = *cycle;
        else if (cycle->hashes[EBB_MATCH_OPS] == like.hashes[EBB_MATCH_OPS] ||
                 (like.updates &&
                  cycle->hashes[EBB_MATCH_WEIGHT_OPS] == like.hashes[EBB_MATCH_WEIGHT_OPS]))
            EBB_PUSH(steps->similar, cycle->stretch);
    cycles->count = kept;
}

/* They are counted back from the last mark, and those that a pause cuts into are left out. */
static ebb_step_signatures list_cycles(const ebb_pauses *pauses, const ebb_step_signatures *marked,
                                       size_t span) {
    ebb_step_signatures cycles = {0};
    uint64_t last =
        marked->count + ebb_skipped_steps(pauses, marked->at[marked->count - 1].stretch.end - 1);
    for (size_t i = 0; i + span <= marked->count; i++) {
        size_t begin = marked->at[i].stretch.begin, end = marked->at[i + span - 1].stretch.end;
        if ((last - i - ebb_skipped_steps(pauses, begin)) % span == 0 &&
            !ebb_is_paused_in(pauses, begin, end))
            EBB_PUSH(cycles, ebb_step_signatures_combine(&marked->at[i], span));
    }
    return cycles;
}

/* Steps with the commonest ops are the steady ones. Where their sizes vary, so may the scratch that
 * an op allocates, and then it is the largest step's that needs planning. */
static void choose_steady(ebb_step_signatures cycles, ebb_steps *steps) {
    uint32_t count, same_count;
    ebb_step_signature chosen = commonest(&cycles, EBB_MATCH_OPS, &count);
    steps->irregular = count == 1 && cycles.count > 1;
    keep_alike(&cycles, chosen, EBB_MATCH_OPS, steps);
    chosen = commonest(&cycles, EBB_MATCH_EXACT, &same_count);
    EBB_EACH (cycle, cycles)
        if (2 * same_count <= count && peaks_higher(cycle, &chosen))
            chosen = *cycle;
    keep_alike(&cycles, chosen, EBB_MATCH_EVENTS, steps);
    EBB_EACH (cycle, cycles)
        EBB_PUSH(steps->steady, cycle->stretch);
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

/* What precedes the first mark includes set-up, and is not one of the steps compared. */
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
            all[i] = whole.at[i].stretch;
        steps->step_ns = median_ns(trace, all, whole.count);
        free(all);
    }
    free(cycles.at);
    free(whole.at);
    free(marked.at);
    return cycles.count;
}

/* Blocks that cross a boundary show best in a stretch with steady neighbours. */
static size_t choose_model(const ebb_steps *steps) {
    const ebb_event_range *steady = steps->steady.at;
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

void ebb_steps_choose_reference(const ebb_trace *trace, ebb_steps *steps) {
    steps->reference = choose_model(steps);
    ebb_event_range model = steps->steady.at[steps->reference];
    for (size_t i = 0; i < model.end; i++) {
        const ebb_event *event = &trace->events.at[i];
        if (i < model.begin)
            steps->marks_before += event->kind == EBB_EVENT_STEP;
        else
            steps->period_events += ebb_refers_to_block(event);
    }
}

static void take_profilers_steps(const ebb_allocator_history *history, ebb_steps *steps) {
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
        take_profilers_steps(&trace->history, steps);
    if (!ebb_is_timed(trace))
        steps->step_ns = -1;
    ebb_steps_choose_reference(trace, steps);
}

void ebb_steps_free(ebb_steps *steps) {
    free(steps->steady.at);
    free(steps->similar.at);
    *steps = (ebb_steps){0};
}

/* From one cut to the next: mark to mark, or else first event to the next stretch's first. */
ebb_event_range ebb_step_boundaries(const ebb_trace *trace, ebb_event_range stretch) {
    size_t first = stretch.begin, last = EBB_MIN(stretch.end, trace->events.count - 1);
    if (first > 0 && trace->events.at[first - 1].kind == EBB_EVENT_STEP) {
        first--;
        last = stretch.end - 1;
    } else if (first > 0 && stretch.end == trace->events.count) {
        first--;
    }
    return (ebb_event_range){first, last};
}

int64_t ebb_event_range_ns(const ebb_trace *trace, ebb_event_range stretch) {
    if (stretch.begin == stretch.end)
        return 0;
    ebb_event_range cuts = ebb_step_boundaries(trace, stretch);
    return EBB_MAX(trace->events.at[cuts.end].time_ns - trace->events.at[cuts.begin].time_ns, 0);
}

int64_t ebb_steady_ns(const ebb_trace *trace, const ebb_steps *steps) {
    return median_ns(trace, steps->steady.at, steps->steady.count);
}
