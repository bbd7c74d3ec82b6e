#include "tool/place/skyline_segments.h"

#include "tool/place/successor_set.h"

typedef struct {
    uint64_t top_bytes;
    uint32_t mark, until;
} roof;

/* A roof is known by its mark, which is its start plus 1. There is an endless wall at each end. */
struct ebb_roofs {
    ebb_marks marks;
    roof *by_mark;
    bool by_level;
    EBB_VEC(roof) heap; /* the lowest first, if by level */
    uint32_t cursor;    /* otherwise, the roofs up to this mark never rise */
};

static void put(ebb_roofs *r, roof added) {
    ebb_marks_add(&r->marks, added.mark);
    r->by_mark[added.mark] = added;
}

ebb_roofs *ebb_roofs_new(uint32_t length, bool by_level) {
    ebb_roofs *r = EBB_NEW(ebb_roofs, 1);
    *r = (ebb_roofs){ebb_marks_new(length + 1), EBB_NEW(roof, (size_t)length + 2),
                     .by_level = by_level};
    put(r, (roof){UINT64_MAX, 0, 0});
    put(r, (roof){UINT64_MAX, length + 1, length});
    return r;
}

void ebb_roofs_free(ebb_roofs *r) {
    ebb_marks_free(&r->marks);
    free(r->by_mark);
    free(r->heap.at);
    free(r);
}

static void push(ebb_roofs *r, roof added) {
    EBB_PUSH(r->heap, added);
    size_t at = r->heap.count - 1;
    for (; at && added.top_bytes < r->heap.at[(at - 1) / 2].top_bytes; at = (at - 1) / 2)
        r->heap.at[at] = r->heap.at[(at - 1) / 2];
    r->heap.at[at] = added;
}

static roof pop(ebb_roofs *r) {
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

void ebb_roofs_add(ebb_roofs *r, ebb_span span, uint64_t top_bytes) {
    roof added = {top_bytes, span.from + 1, span.to};
    put(r, added);
    if (r->by_level)
        push(r, added);
}

static uint64_t take_off_lowest(ebb_roofs *r, ebb_times *openings) {
    uint64_t level_bytes = r->heap.at[0].top_bytes;
    while (r->heap.count && r->heap.at[0].top_bytes == level_bytes) {
        uint32_t mark = pop(r).mark;
        ebb_marks_remove(&r->marks, mark);
        EBB_PUSH(*openings, mark - 1);
    }
    return level_bytes;
}

static uint64_t take_off_first_valley(ebb_roofs *r, ebb_times *openings) {
    for (;;) {
        uint32_t next = ebb_marks_above(&r->marks, r->cursor);
        if (r->by_mark[next].top_bytes > r->by_mark[r->cursor].top_bytes)
            break;
        r->cursor = next;
    }
    uint64_t level_bytes = r->by_mark[r->cursor].top_bytes;
    EBB_PUSH(*openings, r->cursor - 1);
    while (r->by_mark[r->cursor].top_bytes == level_bytes) {
        ebb_marks_remove(&r->marks, r->cursor);
        r->cursor = ebb_marks_below(&r->marks, r->cursor);
    }
    return level_bytes;
}

uint64_t ebb_roofs_take_off(ebb_roofs *r, ebb_times *openings) {
    return r->by_level ? take_off_lowest(r, openings) : take_off_first_valley(r, openings);
}

ebb_span ebb_roofs_gap_at(const ebb_roofs *r, uint32_t time) {
    return (ebb_span){r->by_mark[ebb_marks_below(&r->marks, time + 2)].until,
                      ebb_marks_above(&r->marks, time + 1) - 1};
}
