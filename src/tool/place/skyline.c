/* The skyline pass, after the best-fit heuristic for strip packing: take the lowest valley, fill it
 * with the best-ranked items that lie within it, and raise what remains to its neighbours' level.
 * About O(n log n), however many items are present at once.
 *
 * An item with several spans waits on one of them. If another turns out to be covered, it waits on
 * that one instead, which can recur as often as the level rises. Without such items valleys are
 * independent, and any order gives one result. */
#include "tool/place/greedy_pass.h"
#include "tool/place/pending_spans.h"
#include "tool/place/skyline_segments.h"

typedef struct {
    const ebb_packing *packing;
    const uint32_t *order;
    uint64_t *offsets_bytes;
    ebb_pending_spans *pending;
    uint32_t *awaited; /* by rank: the span that it waits on */
    ebb_skyline_segments *segments;
    ebb_time_list openings; /* where a gap may hold something at this level */
    uint64_t level_bytes, height_bytes;
    size_t placed;
} skyline;

static const ebb_span *covered_span(const skyline *s, const ebb_pack_item *item) {
    EBB_EACH_SPAN (span, s->packing, item) {
        ebb_span gap = ebb_skyline_gap_at(s->segments, span->from);
        if (gap.from > span->from || gap.to < span->to)
            return span;
    }
    return NULL;
}

static void place(skyline *s, uint32_t index, ebb_span gap) {
    const ebb_pack_item *item = &s->packing->items.at[index];
    s->offsets_bytes[index] = ebb_item_align(item, s->level_bytes);
    uint64_t top_bytes = s->offsets_bytes[index] + item->size_bytes;
    s->height_bytes = EBB_MAX(s->height_bytes, top_bytes);
    s->placed++;
    EBB_EACH_SPAN (span, s->packing, item) {
        ebb_skyline_add(s->segments, *span, top_bytes);
        if (span->to != gap.to && span->to < s->packing->length)
            EBB_PUSH(s->openings, span->to);
        if (span->from != gap.from && span->from)
            EBB_PUSH(s->openings, span->from - 1);
    }
}

/* Places the best item, if any, in the gap at a time. */
static void fill(skyline *s, uint32_t time) {
    ebb_span gap = ebb_skyline_gap_at(s->segments, time);
    if (gap.from > time)
        return;
    for (uint32_t rank; (rank = ebb_pending_spans_best(s->pending, gap)) != EBB_NONE;) {
        const ebb_pack_item *item = &s->packing->items.at[s->order[rank]];
        const ebb_span *covered = item->span_count > 1 ? covered_span(s, item) : NULL;
        ebb_pending_spans_set(s->pending, s->awaited[rank], EBB_NONE);
        if (!covered) {
            place(s, s->order[rank], gap);
            return;
        }
        s->awaited[rank] = (uint32_t)(covered - s->packing->spans.at);
        ebb_pending_spans_set(s->pending, s->awaited[rank], rank);
    }
}

static void await_first_spans(skyline *s) {
    const ebb_packing *packing = s->packing;
    uint32_t *ranks = EBB_NEW(uint32_t, packing->spans.count);
    for (size_t i = 0; i < packing->spans.count; i++)
        ranks[i] = EBB_NONE;
    s->awaited = EBB_NEW(uint32_t, packing->items.count);
    for (uint32_t rank = 0; rank < packing->items.count; rank++) {
        s->awaited[rank] = packing->items.at[s->order[rank]].first_span;
        ranks[s->awaited[rank]] = rank;
    }
    s->pending = ebb_pending_spans_new(packing, ranks);
    free(ranks);
}

uint64_t ebb_skyline_fit(const ebb_packing *packing, const uint32_t *order,
                         const ebb_cutoff *cutoff, uint64_t *offsets_bytes) {
    size_t count = packing->items.count;
    skyline s = {packing, order, .offsets_bytes = offsets_bytes,
                 .segments = ebb_skyline_new(packing->length, packing->spans.count > count)};
    await_first_spans(&s);
    EBB_PUSH(s.openings, 0);
    for (size_t iteration = 0;
         s.placed < count && !ebb_is_cut_off(cutoff, s.height_bytes, iteration); iteration++) {
        if (!s.openings.count)
            s.level_bytes = ebb_skyline_remove_next(s.segments, &s.openings);
        fill(&s, s.openings.at[--s.openings.count]);
    }
    ebb_pending_spans_free(s.pending);
    ebb_skyline_free(s.segments);
    free(s.awaited);
    free(s.openings.at);
    return s.placed < count ? EBB_NO_HEIGHT : s.height_bytes;
}
