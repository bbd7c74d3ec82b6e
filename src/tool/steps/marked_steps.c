#include "tool/steps/marked_steps.h"

#include "tool/steps/step_signature.h"

enum { MAX_MARKS_PER_CYCLE = 4096, MAX_MARKS_COMPARED = 4 * MAX_MARKS_PER_CYCLE };
enum { LEAK_DIVISOR = 20, MAX_PHASES = 4 };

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
 * different loads. If some interval matches its neighbour, or all update the same first weight, a
 * longer period needs more evidence, since irregular steps may line up by chance. */
static size_t find_mark_period(const ebb_step_signatures *marked, ebb_match_level level,
                               int64_t leak_bytes) {
    size_t count = EBB_MIN(marked->count, MAX_MARKS_COMPARED);
    const ebb_step_signature *last = marked->at + (marked->count - count);
    bool strict = false, whole = count > 1 && last->updates;
    for (size_t i = 1; i < count; i++)
        whole &= last[i].first_updated == last->first_updated;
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
                      (!peaks_higher(&best, cycle) &&
                       ebb_event_count(cycle->range) <= ebb_event_count(best.range));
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

/* Steps that train different experts still share most other weights, which the intervals between
 * the marks of several optimizers do not. A job with a few phases, such as one that unfreezes its
 * layers, repeats some step exactly. */
static bool is_routed(const ebb_step_signatures *cycles, bool all_differ) {
    ebb_map kinds = {0}, by_first = {0};
    uint32_t most_sharing = 0;
    EBB_EACH (cycle, *cycles) {
        uint32_t others = ebb_map_get(&by_first, cycle->first_updated) + 1; /* absent is -1 */
        ebb_map_put(&by_first, cycle->first_updated, others);
        ebb_map_put(&kinds, cycle->updates, 1);
        most_sharing = EBB_MAX(most_sharing, others + 1);
    }
    bool routed = kinds.count > (all_differ ? 1 : MAX_PHASES) &&
                  3 * (size_t)most_sharing >= 2 * cycles->count;
    ebb_map_free(&kinds);
    ebb_map_free(&by_first);
    return routed;
}

/* The step in which the fewest experts were idle. A later one finds more of their optimizer state
 * already there, but the last does not show what it leaves to the next. */
static ebb_step_signature trains_most(const ebb_step_signatures *cycles) {
    ebb_step_signature best = cycles->at[0];
    EBB_EACH (cycle, *cycles)
        if (cycle->update_count >= best.update_count + (cycle == cycles->at + cycles->count - 1))
            best = *cycle;
    return best;
}

/* The steady steps are those with the most common ops. If their sizes vary, an op's scratch
 * allocations may too, so the largest step is chosen. */
static void choose_steady(ebb_step_signatures cycles, bool may_be_routed, ebb_steps *steps) {
    uint32_t count, same_count;
    most_common(&cycles, EBB_MATCH_EXACT, &same_count);
    steps->routed = may_be_routed && is_routed(&cycles, same_count == 1);
    steps->sizes_vary = cycles.count > 2 && same_count == 1;
    ebb_step_signature chosen = most_common(&cycles, EBB_MATCH_OPS, &count);
    steps->irregular = count == 1 && cycles.count > 1 && !steps->routed;
    if (steps->routed)
        chosen = trains_most(&cycles);
    keep_matching(&cycles, chosen, EBB_MATCH_OPS, steps);
    chosen = most_common(&cycles, EBB_MATCH_EXACT, &same_count);
    steps->sizes_vary |= count > 2 && 2 * same_count <= count;
    EBB_EACH (cycle, cycles)
        if (2 * same_count <= count && peaks_higher(cycle, &chosen))
            chosen = *cycle;
    keep_matching(&cycles, chosen, EBB_MATCH_EVENTS, steps);
    EBB_EACH (cycle, cycles) {
        steps->sizes_vary |= cycle->hashes[EBB_MATCH_EXACT] != chosen.hashes[EBB_MATCH_EXACT];
        EBB_PUSH(steps->steady, cycle->range);
    }
}

/* The events before the first mark include set-up, so they are not compared. */
bool ebb_find_marked_steps(const ebb_trace *trace, ebb_steps *steps) {
    ebb_step_signatures marked = ebb_step_signatures_make(trace),
                        whole = list_cycles(&trace->pauses, &marked, 1);
    size_t span = whole.count ? marks_per_cycle(trace, &whole) : 0;
    ebb_step_signatures cycles =
        span ? list_cycles(&trace->pauses, &marked, span) : (ebb_step_signatures){0};
    if (cycles.count) {
        choose_steady(cycles, span == 1 && ebb_is_recording(trace->origin.source), steps);
        ebb_event_range *all = EBB_NEW(ebb_event_range, whole.count);
        for (size_t i = 0; i < whole.count; i++)
            all[i] = whole.at[i].range;
        steps->step_ns = ebb_median_step_ns(trace, all, whole.count);
        free(all);
    }
    free(cycles.at);
    free(whole.at);
    free(marked.at);
    return cycles.count;
}
