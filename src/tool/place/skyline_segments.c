#include "tool/place/skyline_segments.h"

#include "tool/place/successor_set.h"

typedef struct {
    uint64_t top_bytes;
    uint32_t key, end;
} segment;

/* A segment's key is its start time plus 1. There is an infinitely high sentinel at each end. */
struct ebb_skyline_segments {
    ebb_successor_set keys;
    segment *by_key;
    bool by_level;
    EBB_VEC(segment) heap; /* the lowest first, if by level */
    uint32_t cursor;       /* otherwise: tops never rise up to this key */
};

static void put(ebb_skyline_segments *s, segment added) {
    ebb_successor_set_add(&s->keys, added.key);
    s->by_key[added.key] = added;
}

ebb_skyline_segments *ebb_skyline_new(uint32_t length, bool by_level) {
    ebb_skyline_segments *s = EBB_NEW(ebb_skyline_segments, 1);
    *s = (ebb_skyline_segments){ebb_successor_set_new(length + 1),
                                EBB_NEW(segment, (size_t)length + 2), .by_level = by_level};
    put(s, (segment){UINT64_MAX, 0, 0});
    put(s, (segment){UINT64_MAX, length + 1, length});
    return s;
}

void ebb_skyline_free(ebb_skyline_segments *s) {
    ebb_successor_set_free(&s->keys);
    free(s->by_key);
    free(s->heap.at);
    free(s);
}

static void push(ebb_skyline_segments *s, segment added) {
    EBB_PUSH(s->heap, added);
    size_t at = s->heap.count - 1;
    for (; at && added.top_bytes < s->heap.at[(at - 1) / 2].top_bytes; at = (at - 1) / 2)
        s->heap.at[at] = s->heap.at[(at - 1) / 2];
    s->heap.at[at] = added;
}

static segment pop(ebb_skyline_segments *s) {
    segment *heap = s->heap.at, lowest = heap[0], last = heap[--s->heap.count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < s->heap.count; at = child) {
        child += child + 1 < s->heap.count && heap[child + 1].top_bytes < heap[child].top_bytes;
        if (heap[child].top_bytes >= last.top_bytes)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return lowest;
}

void ebb_skyline_add(ebb_skyline_segments *s, ebb_span span, uint64_t top_bytes) {
    segment added = {top_bytes, span.from + 1, span.to};
    put(s, added);
    if (s->by_level)
        push(s, added);
}

static uint64_t remove_lowest(ebb_skyline_segments *s, ebb_time_list *openings) {
    uint64_t level_bytes = s->heap.at[0].top_bytes;
    while (s->heap.count && s->heap.at[0].top_bytes == level_bytes) {
        uint32_t key = pop(s).key;
        ebb_successor_set_remove(&s->keys, key);
        EBB_PUSH(*openings, key - 1);
    }
    return level_bytes;
}

static uint64_t remove_first_valley(ebb_skyline_segments *s, ebb_time_list *openings) {
    for (;;) {
        uint32_t next = ebb_successor(&s->keys, s->cursor);
        if (s->by_key[next].top_bytes > s->by_key[s->cursor].top_bytes)
            break;
        s->cursor = next;
    }
    uint64_t level_bytes = s->by_key[s->cursor].top_bytes;
    EBB_PUSH(*openings, s->cursor - 1);
    while (s->by_key[s->cursor].top_bytes == level_bytes) {
        ebb_successor_set_remove(&s->keys, s->cursor);
        s->cursor = ebb_predecessor(&s->keys, s->cursor);
    }
    return level_bytes;
}

uint64_t ebb_skyline_remove_next(ebb_skyline_segments *s, ebb_time_list *openings) {
    return s->by_level ? remove_lowest(s, openings) : remove_first_valley(s, openings);
}

ebb_span ebb_skyline_gap_at(const ebb_skyline_segments *s, uint32_t time) {
    return (ebb_span){s->by_key[ebb_predecessor(&s->keys, time + 2)].end,
                      ebb_successor(&s->keys, time + 1) - 1};
}
