/* Further shapes of step. Only those are worth a cycle that the runtime can see coming: a phase of
 * like steps, such as evaluation, or a longer step that comes at a fixed distance. */
#include "tool/steps/job_parts.h"
#include "tool/steps/step_signature.h"
#include "tool/steps/unmarked_steps.h"

#include <string.h>

enum { MAX_SHAPES = 3, LEAST_REPEATS = 3 };
enum { RARE_DIVISOR = 50 }; /* a shape with less than this share of the events is left to paging */

static size_t length_of(ebb_event_range stretch) {
    return stretch.end - stretch.begin;
}

static size_t events_in(const ebb_part *part) {
    return part->steps.steady.count * length_of(part->steps.steady.at[0]);
}

static int busiest_first(const void *left, const void *right) {
    const ebb_part *a = left, *b = right;
    EBB_ORDER_BY(events_in(b), events_in(a));
    return EBB_COMPARE(a->steps.steady.at->begin, b->steps.steady.at->begin);
}

static void offer(const ebb_trace *trace, ebb_part part, ebb_parts *parts) {
    if (part.steps.steady.count < 2 || events_in(&part) < trace->events.count / RARE_DIVISOR) {
        ebb_part_free(&part);
        return;
    }
    part.steps.count = part.steps.steady.count;
    part.steps.step_ns = ebb_is_timed(trace) ? ebb_steady_ns(trace, &part.steps) : -1;
    ebb_steps_choose_reference(trace, &part.steps);
    EBB_PUSH(parts->list, part);
    EBB_SORT(parts->list, busiest_first);
    if (parts->list.count > MAX_SHAPES)
        ebb_part_free(&parts->list.at[--parts->list.count]);
}

static uint32_t marks_before(const ebb_trace *trace, const ebb_step_signatures *marked,
                             uint32_t step) {
    return step + 1 + (uint32_t)ebb_skipped_steps(&trace->pauses, marked->at[step].stretch.begin);
}

/* `later` links each step to the next with the same ops. */
static void offer_marked(const ebb_trace *trace, const ebb_step_signatures *marked,
                         const uint32_t *later, uint32_t first, const ebb_step_signature *usual,
                         ebb_parts *parts) {
    const ebb_step_signature *largest = &marked->at[first];
    uint32_t distance =
        marks_before(trace, marked, later[first]) - marks_before(trace, marked, first);
    size_t count = 1, adjoining = 0, even = 0;
    for (uint32_t i = first; later[i]; i = later[i], count++) {
        adjoining += later[i] == i + 1;
        even += marks_before(trace, marked, later[i]) - marks_before(trace, marked, i) == distance;
        if (marked->at[later[i]].peak_bytes > largest->peak_bytes)
            largest = &marked->at[later[i]];
    }
    bool phase = count >= LEAST_REPEATS && 2 * adjoining >= count;
    bool longer = 10 * length_of(largest->stretch) > 11 * length_of(usual->stretch);
    if (!(phase || (longer && count > 1 && even + 1 == count)) ||
        largest->hashes[EBB_MATCH_MAJOR_OPS] == usual->hashes[EBB_MATCH_MAJOR_OPS])
        return;
    ebb_part part = {.steps.kind = EBB_STEPS_MARKED,
                     .usage = {0, marks_before(trace, marked, first), phase ? 1 : distance}};
    for (uint32_t i = first; count--; i = later[i])
        if (marked->at[i].hashes[EBB_MATCH_EVENTS] == largest->hashes[EBB_MATCH_EVENTS])
            EBB_PUSH(part.steps.steady, marked->at[i].stretch);
    offer(trace, part, parts);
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
    bool single = usual->stretch.end == steps->steady.at[steps->reference].end;
    for (uint32_t i = 0; single && i < marked.count; i++)
        if (ebb_map_get(&earliest, marked.at[i].hashes[EBB_MATCH_OPS]) == i &&
            marked.at[i].hashes[EBB_MATCH_OPS] != usual->hashes[EBB_MATCH_OPS])
            offer_marked(trace, &marked, later, i, usual, parts);
    ebb_map_free(&earliest);
    free(later);
    free(marked.at);
}

static uint64_t token(const ebb_trace *trace, size_t index) {
    const ebb_event *event = &trace->events.at[index];
    uint64_t detail = ebb_refers_to_block(event)    ? trace->blocks.at[event->subject].size_bytes
                      : event->kind == EBB_EVENT_OP ? event->subject
                                                    : 0;
    return ebb_mix(detail * EBB_EVENT_KINDS + event->kind + 1);
}

/* Lists the stretches like the model among the events not yet covered, and covers them. */
static void cover_repeats(const ebb_trace *trace, ebb_event_range model, bool *covered,
                          ebb_steps *steps) {
    size_t period = length_of(model), from = 0;
    uint64_t wanted = 0, hash = 0, factor = ebb_rolling_hash_factor(period);
    for (size_t i = model.begin; i < model.end; i++)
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

/* What precedes every step is set-up, whose layers repeat too. */
static ebb_event_range longest_gap(const bool *covered, size_t from, size_t count) {
    ebb_event_range longest = {0};
    for (size_t i = from, begin = from; i < count; i++) {
        begin = covered[i] ? i + 1 : begin;
        if (i + 1 - begin > length_of(longest))
            longest = (ebb_event_range){begin, i + 1};
    }
    return longest;
}

/* Stragglers of the usual step, with another size here or there, are no shape of their own. */
static bool is_distinct(ebb_event_range model, ebb_event_range usual) {
    return length_of(model) % length_of(usual) != 0;
}

static void find_unmarked(const ebb_trace *trace, const ebb_steps *steps, ebb_parts *parts) {
    size_t count = trace->events.count;
    bool *covered = EBB_NEW(bool, count);
    EBB_EACH (stretch, steps->steady)
        memset(&covered[stretch->begin], true, length_of(*stretch));
    for (int tries = 0; tries < MAX_SHAPES; tries++) {
        ebb_event_range gap = longest_gap(covered, steps->steady.at->begin, count);
        if (!length_of(gap) || length_of(gap) < count / RARE_DIVISOR / LEAST_REPEATS)
            break;
        ebb_subtrace cut;
        ebb_steps found = {0};
        ebb_subtrace_of_range(trace, gap, &cut);
        ebb_part part = {.steps.kind = EBB_STEPS_REPEATED};
        if (ebb_find_unmarked_steps(&cut.trace, &found) && found.steady.count >= LEAST_REPEATS) {
            ebb_event_range model =
                ebb_subtrace_source_range(&cut, found.steady.at[found.steady.count / 2]);
            if (model.begin >= gap.begin && is_distinct(model, steps->steady.at[0]))
                cover_repeats(trace, model, covered, &part.steps);
        }
        offer(trace, part, parts);
        memset(&covered[gap.begin], true, length_of(gap));
        ebb_steps_free(&found);
        ebb_subtrace_free(&cut);
    }
    free(covered);
}

void ebb_find_step_variants(const ebb_trace *trace, const ebb_steps *steps, ebb_parts *parts) {
    if (steps->kind == EBB_STEPS_MARKED && steps->steady.count + 2 < trace->counts[EBB_EVENT_STEP])
        find_marked(trace, steps, parts);
    else if (steps->kind == EBB_STEPS_REPEATED)
        find_unmarked(trace, steps, parts);
}
