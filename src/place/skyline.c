/* The skyline pass, after the best-fit heuristic for strip packing: a level rises through the
 * addresses, and whenever a stretch of time falls free at that level, the best-ranked items that
 * lie within it are placed there. About O(n log n), however many items are present at once.
 *
 * An item with several spans waits on one of them. If another turns out to be taken, it waits on
 * that one instead. */
#include "place/marks.h"
#include "place/pass.h"
#include "place/waiting.h"

typedef struct {
    uint64_t top_bytes;
    ebb_span span;
} roof;

typedef struct {
    const ebb_packing *packing;
    const uint32_t *order;
    uint64_t *offsets_bytes;
    ebb_waiting *waiting;
    uint32_t *awaited; /* by rank: the span that it waits on */
    /* The spans that cross the level, which are disjoint. A span is marked at from + 1, and there
     * is an empty one at each end of time. */
    ebb_marks taken;
    uint32_t *taken_until;      /* by mark */
    EBB_VEC(roof) roofs;        /* the same spans, as a heap with the lowest first */
    EBB_VEC(uint32_t) openings; /* times at which a gap may hold something new */
    uint64_t level_bytes, height_bytes;
    size_t placed;
} skyline;

static bool is_lower(const roof *a, const roof *b) {
    return a->top_bytes != b->top_bytes ? a->top_bytes < b->top_bytes : a->span.from > b->span.from;
}

static void push_roof(skyline *s, roof added) {
    EBB_PUSH(s->roofs, added);
    size_t at = s->roofs.count - 1;
    for (; at && is_lower(&added, &s->roofs.at[(at - 1) / 2]); at = (at - 1) / 2)
        s->roofs.at[at] = s->roofs.at[(at - 1) / 2];
    s->roofs.at[at] = added;
}

static roof pop_roof(skyline *s) {
    roof *heap = s->roofs.at, lowest = heap[0], last = heap[--s->roofs.count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < s->roofs.count; at = child) {
        child += child + 1 < s->roofs.count && is_lower(&heap[child + 1], &heap[child]);
        if (!is_lower(&heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return lowest;
}

/* The free stretch that holds a time. If the time is taken, the result begins after it. */
static ebb_span gap_at(const skyline *s, uint32_t time) {
    return (ebb_span){s->taken_until[ebb_marks_below(&s->taken, time + 2)],
                      ebb_marks_above(&s->taken, time + 1) - 1};
}

static const ebb_span *blocked_span(const skyline *s, const ebb_item *item) {
    EBB_EACH_SPAN (span, s->packing, item) {
        ebb_span gap = gap_at(s, span->from);
        if (gap.from > span->from || gap.to < span->to)
            return span;
    }
    return NULL;
}

static void place(skyline *s, uint32_t index) {
    const ebb_item *item = &s->packing->items.at[index];
    s->offsets_bytes[index] = ebb_item_align(item, s->level_bytes);
    uint64_t top_bytes = s->offsets_bytes[index] + item->size_bytes;
    s->height_bytes = EBB_MAX(s->height_bytes, top_bytes);
    s->placed++;
    EBB_EACH_SPAN (span, s->packing, item) {
        ebb_marks_add(&s->taken, span->from + 1);
        s->taken_until[span->from + 1] = span->to;
        push_roof(s, (roof){top_bytes, *span});
        if (span->to < s->packing->length)
            EBB_PUSH(s->openings, span->to);
        if (span->from)
            EBB_PUSH(s->openings, span->from - 1);
    }
}

static void fill(skyline *s, uint32_t time) {
    ebb_span gap = gap_at(s, time);
    for (uint32_t rank;
         gap.from <= time && (rank = ebb_waiting_best(s->waiting, gap)) != EBB_NONE;) {
        const ebb_item *item = &s->packing->items.at[s->order[rank]];
        const ebb_span *blocked = item->span_count > 1 ? blocked_span(s, item) : NULL;
        ebb_waiting_set(s->waiting, s->awaited[rank], EBB_NONE);
        if (!blocked) {
            place(s, s->order[rank]);
            return;
        }
        s->awaited[rank] = (uint32_t)(blocked - s->packing->spans.at);
        ebb_waiting_set(s->waiting, s->awaited[rank], rank);
    }
}

static void rise(skyline *s) {
    s->level_bytes = s->roofs.at[0].top_bytes;
    while (s->roofs.count && s->roofs.at[0].top_bytes == s->level_bytes) {
        ebb_span span = pop_roof(s).span;
        ebb_marks_remove(&s->taken, span.from + 1);
        EBB_PUSH(s->openings, span.from);
    }
}

static void begin(skyline *s) {
    const ebb_packing *packing = s->packing;
    uint32_t *ranks = EBB_NEW(uint32_t, packing->spans.count);
    for (size_t i = 0; i < packing->spans.count; i++)
        ranks[i] = EBB_NONE;
    s->awaited = EBB_NEW(uint32_t, packing->items.count);
    for (uint32_t rank = 0; rank < packing->items.count; rank++)
        ranks[s->awaited[rank] = packing->items.at[s->order[rank]].first_span] = rank;
    s->waiting = ebb_waiting_new(packing, ranks);
    free(ranks);
    s->taken = ebb_marks_new(packing->length + 1);
    s->taken_until = EBB_NEW(uint32_t, (size_t)packing->length + 1);
    ebb_marks_add(&s->taken, 0);
    ebb_marks_add(&s->taken, packing->length + 1);
    EBB_PUSH(s->openings, 0);
}

uint64_t ebb_skyline(const ebb_packing *packing, const uint32_t *order, const ebb_cutoff *cutoff,
                     uint64_t *offsets_bytes) {
    skyline s = {packing, order, .offsets_bytes = offsets_bytes};
    begin(&s);
    for (size_t turn = 0;
         s.placed < packing->items.count && !ebb_is_cut_off(cutoff, s.height_bytes, turn); turn++) {
        if (!s.openings.count)
            rise(&s);
        fill(&s, s.openings.at[--s.openings.count]);
    }
    ebb_waiting_free(s.waiting);
    ebb_marks_free(&s.taken);
    free(s.awaited);
    free(s.taken_until);
    free(s.roofs.at);
    free(s.openings.at);
    return s.placed < packing->items.count ? EBB_NO_HEIGHT : s.height_bytes;
}
