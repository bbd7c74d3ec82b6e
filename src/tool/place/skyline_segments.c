#include "tool/place/skyline_segments.h"

#include "tool/place/successor_set.h"

typedef struct {
    uint64_t top_bytes;
    uint32_t mark, until;
} roof;

/* A roof is known by its mark, which is its start plus 1. There is an endless wall at each end. */
struct ebb_skyline_segments {
    ebb_successor_set marks;
    roof *by_mark;
    bool by_level;
    EBB_VEC(roof) heap; /* the lowest first, if by level */
    uint32_t cursor;    /* otherwise, the roofs up to this mark never rise */
};

static void put(ebb_skyline_segments *r, roof added) {
    ebb_successor_set_add(&r->marks, added.mark);
    r->by_mark[added.mark] = added;
}

ebb_skyline_segments *ebb_skyline_new(uint32_t length, bool by_level) {
    ebb_skyline_segments *r = EBB_NEW(ebb_skyline_segments, 1);
    *r = (ebb_skyline_segments){ebb_successor_set_new(length + 1),
                                EBB_NEW(roof, (size_t)length + 2), .by_level = by_level};
    put(r, (roof){UINT64_MAX, 0, 0});
    put(r, (roof){UINT64_MAX, length + 1, length});
    return r;
}

void ebb_skyline_free(ebb_skyline_segments *r) {
    ebb_successor_set_free(&r->marks);
    free(r->by_mark);
    free(r->heap.at);
    free(r);
}

static void push(ebb_skyline_segments *r, roof added) {
    EBB_PUSH(r->heap, added);
    size_t at = r->heap.count - 1;
    for (; at && added.top_bytes < r->heap.at[(at - 1) / 2].top_bytes; at = (at - 1) / 2)
        r->heap.at[at] = r->heap.at[(at - 1) / 2];
    r->heap.at[at] = added;
}

static roof pop(ebb_skyline_segments *r) {
    roof *heap = r->heap.at, lowest = heap[0], last = heap[--r->heap.count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < r->heap.count; at = child) {
        child += child + 1 < r->heap.count && heap[child + 1].top_bytes < heap[child].top_bytes;
        if (heap[child].top_bytes >= last.top_bytes)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return lowest;
}

void ebb_skyline_add(ebb_skyline_segments *r, ebb_span span, uint64_t top_bytes) {
    roof added = {top_bytes, span.from + 1, span.to};
    put(r, added);
    if (r->by_level)
        push(r, added);
}

static uint64_t take_off_lowest(ebb_skyline_segments *r, ebb_time_list *openings) {
    uint64_t level_bytes = r->heap.at[0].top_bytes;
    while (r->heap.count && r->heap.at[0].top_bytes == level_bytes) {
        uint32_t mark = pop(r).mark;
        ebb_successor_set_remove(&r->marks, mark);
        EBB_PUSH(*openings, mark - 1);
    }
    return level_bytes;
}

static uint64_t take_off_first_valley(ebb_skyline_segments *r, ebb_time_list *openings) {
    for (;;) {
        uint32_t next = ebb_successor(&r->marks, r->cursor);
        if (r->by_mark[next].top_bytes > r->by_mark[r->cursor].top_bytes)
            break;
        r->cursor = next;
    }
    uint64_t level_bytes = r->by_mark[r->cursor].top_bytes;
    EBB_PUSH(*openings, r->cursor - 1);
    while (r->by_mark[r->cursor].top_bytes == level_bytes) {
        ebb_successor_set_remove(&r->marks, r->cursor);
        r->cursor = ebb_predecessor(&r->marks, r->cursor);
    }
    return level_bytes;
}

uint64_t ebb_skyline_remove_next(ebb_skyline_segments *r, ebb_time_list *openings) {
    return r->by_level ? take_off_lowest(r, openings) : take_off_first_valley(r, openings);
}

ebb_span ebb_skyline_gap_at(const ebb_skyline_segments *r, uint32_t time) {
    return (ebb_span){r->by_mark[ebb_predecessor(&r->marks, time + 2)].until,
                      ebb_successor(&r->marks, time + 1) - 1};
}
