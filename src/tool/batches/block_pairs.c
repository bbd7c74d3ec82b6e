/* Libraries choose other kernels, and so other temporaries, at other sizes. So ops are matched
 * first, and then the allocations within each pair of ops. In a trace without ops, allocations are
 * matched by source line. */
#include "tool/batches/block_pairs.h"

#include "tool/alternatives/op_spans.h"
#include "tool/batches/sequence_diff.h"

#include <math.h>

typedef struct {
    const ebb_trace *trace;
    ebb_op_spans ops;
} paired_trace;

typedef struct {
    paired_trace sides[2];
    uint32_t *partners;
} pairing;

static uint64_t hash_name(const ebb_trace *trace, uint32_t name) {
    return name == EBB_NONE ? 0 : ebb_hash_text(ebb_name(&trace->names, name), SIZE_MAX);
}

typedef struct {
    ebb_tokens tokens;
    EBB_VEC(uint32_t) blocks; /* by token; EBB_NONE for a free */
} allocation_list;

/* Inside an op, a temporary never matches a result. Without ops, frees help to place the rest. */
static allocation_list list_allocations(const paired_trace *s, ebb_event_range range) {
    allocation_list list = {0};
    for (size_t i = range.begin; i < range.end; i++) {
        const ebb_event *event = &s->trace->events.at[i];
        bool allocates = event->kind == EBB_EVENT_ALLOC;
        if (!allocates && (event->kind != EBB_EVENT_FREE || s->ops.count))
            continue;
        const ebb_block *block = &s->trace->blocks.at[event->subject];
        bool temporary = s->ops.count && block->free_event < range.end;
        EBB_PUSH(list.tokens, hash_name(s->trace, block->site) + (temporary ? 2 : 0) + allocates);
        EBB_PUSH(list.blocks, allocates ? event->subject : EBB_NONE);
    }
    return list;
}

static size_t count_token(const ebb_tokens *tokens, uint64_t token) {
    size_t count = 0;
    EBB_EACH (each, *tokens)
        count += *each == token;
    return count;
}

/* An op's temporaries look alike, so they are paired only if both ops have as many. */
static void pair_allocations(const pairing *p, ebb_event_range first, ebb_event_range second,
                             bool within_op) {
    enum { MAX_COUNTED = 64 };
    allocation_list a = list_allocations(&p->sides[0], first),
                    b = list_allocations(&p->sides[1], second);
    uint32_t *matches = ebb_match_tokens(&a.tokens, &b.tokens);
    bool doubtful = within_op && a.tokens.count != b.tokens.count && b.tokens.count <= MAX_COUNTED;
    for (size_t i = 0; i < b.blocks.count; i++)
        if (matches[i] != EBB_NONE && b.blocks.at[i] != EBB_NONE &&
            (!doubtful ||
             count_token(&a.tokens, b.tokens.at[i]) == count_token(&b.tokens, b.tokens.at[i])))
            p->partners[b.blocks.at[i]] = a.blocks.at[matches[i]];
    free(matches);
    free(a.tokens.at);
    free(a.blocks.at);
    free(b.tokens.at);
    free(b.blocks.at);
}

static ebb_event_range events_of(const paired_trace *s, size_t op) {
    return (ebb_event_range){s->ops.at[op].begin, s->ops.at[op].end};
}

/* What is allocated before any op, such as the weights of an imported trace, has no span. */
static void pair_ranges(const pairing *p, ebb_event_range first, ebb_event_range second) {
    ebb_event_range ranges[] = {first, second}, leads[2];
    ebb_tokens names[2] = {0};
    uint32_t begins[2];
    for (int i = 0; i < 2; i++) {
        const paired_trace *s = &p->sides[i];
        begins[i] = ebb_spans_before(&s->ops, ranges[i].begin);
        for (uint32_t op = begins[i]; op < s->ops.count && s->ops.at[op].begin < ranges[i].end;
             op++)
            EBB_PUSH(names[i], hash_name(s->trace, s->ops.at[op].name));
        leads[i] = (ebb_event_range){ranges[i].begin,
                                     names[i].count ? s->ops.at[begins[i]].begin : ranges[i].end};
    }
    pair_allocations(p, leads[0], leads[1], false);
    uint32_t *matches = ebb_match_tokens(&names[0], &names[1]);
    for (size_t i = 0; i < names[1].count; i++)
        if (matches[i] != EBB_NONE)
            pair_allocations(p, events_of(&p->sides[0], begins[0] + matches[i]),
                             events_of(&p->sides[1], begins[1] + i), true);
    free(matches);
    free(names[0].at);
    free(names[1].at);
}

static ebb_event_range reference_of(const ebb_analyzed_trace *analyzed) {
    return analyzed->steps.steady.at[analyzed->steps.reference];
}

/* Set-up and the first step, in which the optimizer makes its state. */
static ebb_event_range start_of(const ebb_analyzed_trace *analyzed) {
    const ebb_trace *trace = &analyzed->trace;
    size_t end = 0;
    while (end < analyzed->steps.steady.at->begin && trace->events.at[end++].kind != EBB_EVENT_STEP)
        continue;
    return (ebb_event_range){0, end};
}

/* Steady steps have the same events. */
static void copy_partners(const pairing *p, ebb_event_range from, ebb_event_range to) {
    const ebb_event *events = p->sides[1].trace->events.at;
    for (size_t i = 0; i < EBB_MIN(ebb_event_count(from), ebb_event_count(to)); i++)
        if (events[from.begin + i].kind == EBB_EVENT_ALLOC &&
            events[to.begin + i].kind == EBB_EVENT_ALLOC)
            p->partners[events[to.begin + i].subject] = p->partners[events[from.begin + i].subject];
}

/* A marked step that is not steady is still much like one. */
static void pair_other_steps(const pairing *p, const ebb_analyzed_trace *first,
                             const ebb_analyzed_trace *second) {
    const ebb_trace *trace = &second->trace;
    const ebb_event_range *steady = second->steps.steady.at;
    size_t next = 0, begin = start_of(second).end;
    for (size_t i = begin; i < trace->events.count; i++) {
        bool at_steady = next < second->steps.steady.count && i == steady[next].begin;
        bool ends = trace->events.at[i].kind == EBB_EVENT_STEP || i + 1 == trace->events.count;
        if (!at_steady && !ends)
            continue;
        pair_ranges(p, reference_of(first), (ebb_event_range){begin, at_steady ? i : i + 1});
        if (at_steady)
            i = EBB_MAX(steady[next].end, i + 1) - 1;
        next += at_steady;
        begin = i + 1;
    }
}

static double paired_share(const pairing *p, const ebb_event_range *ranges) {
    const ebb_trace *traces[] = {p->sides[0].trace, p->sides[1].trace};
    double all_bytes[2] = {0}, paired_bytes[2] = {0};
    for (int s = 0; s < 2; s++)
        for (size_t i = ranges[s].begin; i < ranges[s].end; i++) {
            const ebb_event *event = &traces[s]->events.at[i];
            if (event->kind != EBB_EVENT_ALLOC)
                continue;
            double bytes = (double)traces[s]->blocks.at[event->subject].size_bytes;
            all_bytes[s] += bytes;
            if (s && p->partners[event->subject] != EBB_NONE) {
                paired_bytes[0] +=
                    (double)traces[0]->blocks.at[p->partners[event->subject]].size_bytes;
                paired_bytes[1] += bytes;
            }
        }
    return fmin(paired_bytes[0] / fmax(all_bytes[0], 1), paired_bytes[1] / fmax(all_bytes[1], 1));
}

ebb_block_pairs ebb_pair_blocks(const ebb_analyzed_trace *first, const ebb_analyzed_trace *second) {
    pairing p = {{{&first->trace, ebb_op_spans_of(&first->trace)},
                  {&second->trace, ebb_op_spans_of(&second->trace)}},
                 EBB_NEW(uint32_t, second->trace.blocks.count)};
    for (size_t block = 0; block < second->trace.blocks.count; block++)
        p.partners[block] = EBB_NONE;
    ebb_event_range references[] = {reference_of(first), reference_of(second)};
    pair_ranges(&p, start_of(first), start_of(second));
    pair_other_steps(&p, first, second);
    pair_ranges(&p, references[0], references[1]);
    EBB_EACH (step, second->steps.steady)
        copy_partners(&p, references[1], *step);
    ebb_block_pairs pairs = {p.partners, paired_share(&p, references)};
    free(p.sides[0].ops.at);
    free(p.sides[1].ops.at);
    return pairs;
}
