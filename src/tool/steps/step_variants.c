/* Finds variants of the usual step that deserve a cycle of their own. The runtime must be able to
 * predict one, so it is either a run of matching steps, such as evaluation, or a longer step that
 * recurs at a fixed interval. */
#include "tool/steps/step_and_worker_kinds.h"
#include "tool/steps/step_signature.h"
#include "tool/steps/unmarked_steps.h"

#include <string.h>

enum { MAX_VARIANTS = 3, MIN_REPEATS = 3 };
enum { RARE_DIVISOR = 50 }; /* a variant with fewer than 1/50 of the events is left to paging */

static size_t events_in(const ebb_part *part) {
    return part->steps.steady.count * ebb_event_count(part->steps.steady.at[0]);
}

static int most_events_first(const void *left, const void *right) {
    const ebb_part *a = left, *b = right;
    EBB_ORDER_BY(events_in(b), events_in(a));
    return EBB_COMPARE(a->steps.steady.at->begin, b->steps.steady.at->begin);
}

static void add_variant(const ebb_trace *trace, ebb_part part, ebb_parts *parts) {
    if (part.steps.steady.count < 2 || events_in(&part) < trace->events.count / RARE_DIVISOR) {
        ebb_part_free(&part);
        return;
    }
    part.steps.count = part.steps.steady.count;
    part.steps.step_ns = ebb_is_timed(trace) ? ebb_steady_ns(trace, &part.steps) : -1;
    ebb_steps_choose_reference(trace, &part.steps);
    EBB_PUSH(parts->list, part);
    EBB_SORT(parts->list, most_events_first);
    if (parts->list.count > MAX_VARIANTS)
        ebb_part_free(&parts->list.at[--parts->list.count]);
}

static uint32_t marks_before(const ebb_trace *trace, const ebb_step_signatures *marked,
                             uint32_t step) {
    return step + 1 + (uint32_t)ebb_skipped_steps(&trace->pauses, marked->at[step].range.begin);
}

/* `later` links each step to the next with the same ops. */
static void try_marked_variant(const ebb_trace *trace, const ebb_steps *steps,
                               const ebb_step_signatures *marked, const uint32_t *later,
                               uint32_t first, const ebb_step_signature *usual, ebb_parts *parts) {
    const ebb_step_signature *largest = &marked->at[first];
    uint32_t distance =
        marks_before(trace, marked, later[first]) - marks_before(trace, marked, first);
    size_t count = 1, adjacent = 0, evenly_spaced = 0;
    for (uint32_t i = first; later[i]; i = later[i], count++) {
        adjacent += later[i] == i + 1;
        evenly_spaced +=
            marks_before(trace, marked, later[i]) - marks_before(trace, marked, i) == distance;
        if (marked->at[later[i]].peak_bytes > largest->peak_bytes)
            largest = &marked->at[later[i]];
    }
    bool phase = count >= MIN_REPEATS && 2 * adjacent >= count;
    bool longer = 10 * ebb_event_count(largest->range) > 11 * ebb_event_count(usual->range);
    if (!(phase || (longer && count > 1 && evenly_spaced + 1 == count)) ||
        largest->hashes[EBB_MATCH_MAJOR_OPS] == usual->hashes[EBB_MATCH_MAJOR_OPS])
        return;
    if (steps->routed && 4 * ebb_event_count(largest->range) > 3 * ebb_event_count(usual->range) &&
        !longer) /* it only has other experts idle */
        return;
    ebb_part part = {.steps.kind = EBB_STEPS_MARKED,
                     .usage = {0, marks_before(trace, marked, first), phase ? 1 : distance}};
    for (uint32_t i = first; count--; i = later[i])
        if (marked->at[i].hashes[EBB_MATCH_EVENTS] == largest->hashes[EBB_MATCH_EVENTS])
            EBB_PUSH(part.steps.steady, marked->at[i].range);
    add_variant(trace, part, parts);
}

static void find_marked(const ebb_trace *trace, const ebb_steps *steps, ebb_parts *parts) {
    ebb_step_signatures marked = ebb_step_signatures_make(trace);
    const ebb_step_signature *usual = &marked.at[steps->marks_before - 1];
    uint32_t *later = EBB_NEW(uint32_t, marked.count);
    ebb_map earliest = {0};
    for (uint32_t i = (uint32_t)marked.count; i-- > 0;) {
        later[i] = ebb_map_get(&earliest, marked.at[i].hashes[EBB_MATCH_OPS]);
        later[i] = later[i] == EBB_NONE ? 0 : later[i];
        ebb_map_put(&earliest, marked.at[i].hashes[EBB_MATCH_OPS], i);
    }
    /* Where a cycle has several marks, the runtime cannot change over at each. */
    bool single = usual->range.end == steps->steady.at[steps->reference].end;
    for (uint32_t i = 0; single && i < marked.count; i++)
        if (ebb_map_get(&earliest, marked.at[i].hashes[EBB_MATCH_OPS]) == i &&
            marked.at[i].hashes[EBB_MATCH_OPS] != usual->hashes[EBB_MATCH_OPS])
            try_marked_variant(trace, steps, &marked, later, i, usual, parts);
    ebb_map_free(&earliest);
    free(later);
    free(marked.at);
}

static uint64_t token(const ebb_trace *trace, size_t index) {
    const ebb_event *event = &trace->events.at[index];
    uint64_t detail = ebb_refers_to_block(event)    ? trace->blocks.at[event->subject].size_bytes
                      : event->kind == EBB_EVENT_OP ? event->subject
                                                    : 0;
    return ebb_event_token(event, detail);
}

/* Lists the ranges that match the reference among the events not yet covered, and marks them
 * covered. */
static void cover_repeats(const ebb_trace *trace, ebb_event_range reference, bool *covered,
                          ebb_steps *steps) {
    size_t period = ebb_event_count(reference), from = 0;
    uint64_t wanted = 0, hash = 0, factor = ebb_rolling_hash_factor(period);
    for (size_t i = reference.begin; i < reference.end; i++)
        wanted = ebb_rolling_hash(wanted, token(trace, i));
    for (size_t i = 0; i < trace->events.count; i++) {
        if (!covered[i]) {
            hash = ebb_rolling_hash(hash, token(trace, i));
            hash -= i >= from + period ? token(trace, i - period) * factor : 0;
            if (i + 1 < from + period || hash != wanted)
                continue;
            EBB_PUSH(steps->steady, {i + 1 - period, i + 1});
            memset(&covered[i + 1 - period], true, period);
        }
        from = i + 1;
        hash = 0;
    }
}

/* The search starts at the first step, because set-up has repeating layers too. */
static ebb_event_range longest_gap(const bool *covered, size_t from, size_t count) {
    ebb_event_range longest = {0};
    for (size_t i = from, begin = from; i < count; i++) {
        begin = covered[i] ? i + 1 : begin;
        if (i + 1 - begin > ebb_event_count(longest))
            longest = (ebb_event_range){begin, i + 1};
    }
    return longest;
}

/* A usual step with a few different sizes is not a variant. */
static bool is_distinct(ebb_event_range reference, ebb_event_range usual) {
    return ebb_event_count(reference) % ebb_event_count(usual) != 0;
}

static void find_unmarked(const ebb_trace *trace, const ebb_steps *steps, ebb_parts *parts) {
    size_t count = trace->events.count;
    bool *covered = EBB_NEW(bool, count);
    EBB_EACH (range, steps->steady)
        memset(&covered[range->begin], true, ebb_event_count(*range));
    for (int tries = 0; tries < MAX_VARIANTS; tries++) {
        ebb_event_range gap = longest_gap(covered, steps->steady.at->begin, count);
        if (!ebb_event_count(gap) || ebb_event_count(gap) < count / RARE_DIVISOR / MIN_REPEATS)
            break;
        ebb_subtrace subtrace;
        ebb_steps found = {0};
        ebb_subtrace_of_range(trace, gap, &subtrace);
        ebb_part part = {.steps.kind = EBB_STEPS_REPEATED};
        if (ebb_find_unmarked_steps(&subtrace.trace, &found) && found.steady.count >= MIN_REPEATS) {
            ebb_event_range reference =
                ebb_subtrace_source_range(&subtrace, found.steady.at[found.steady.count / 2]);
            if (reference.begin >= gap.begin && is_distinct(reference, steps->steady.at[0]))
                cover_repeats(trace, reference, covered, &part.steps);
        }
        add_variant(trace, part, parts);
        memset(&covered[gap.begin], true, ebb_event_count(gap));
        ebb_steps_free(&found);
        ebb_subtrace_free(&subtrace);
    }
    free(covered);
}

void ebb_find_step_variants(const ebb_trace *trace, const ebb_steps *steps, ebb_parts *parts) {
    if (steps->kind == EBB_STEPS_MARKED && steps->steady.count + 2 < trace->counts[EBB_EVENT_STEP])
        find_marked(trace, steps, parts);
    else if (steps->kind == EBB_STEPS_REPEATED)
        find_unmarked(trace, steps, parts);
}
