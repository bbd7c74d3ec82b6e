/* A segment tree over time. Each node keeps two sets of merged address ranges: those taken for the
 * whole of its time, and those taken for any of it. Time is first compressed to the moments at
 * which a maximal set of items is present, since only those can show a conflict. */
#include "place/occupancy.h"

#include <stdbool.h>
#include <string.h>

typedef struct {
    uint64_t low, high;
} range;

typedef struct {
    uint32_t count, capacity;
    range at[]; /* rising, and not touching */
} ranges;

typedef struct {
    ranges *always, *ever;
} node;

typedef struct {
    const range *next, *end;
} cursor;

struct ebb_occupancy {
    const ebb_packing *packing;
    ebb_span *spans; /* in moments */
    node *nodes;     /* the root is 1 */
    uint32_t leaves; /* a power of two */
    const ebb_item *item;
    uint64_t floor_bytes; /* where the walk goes on */
    EBB_VEC(cursor) cursors;
};

ebb_occupancy *ebb_occupancy_new(const ebb_packing *packing) {
    enum { BEGINS = 1, ENDS = 2 };
    uint32_t *moments = EBB_NEW(uint32_t, (size_t)packing->length + 1), count = 0;
    EBB_EACH (span, packing->spans) {
        moments[span->from] |= BEGINS;
        moments[span->to] |= ENDS;
    }
    bool rising = false;
    for (size_t time = 0; time <= packing->length; time++) {
        if (moments[time] & ENDS) {
            count += rising;
            rising = false;
        }
        rising |= moments[time] & BEGINS;
        moments[time] = count;
    }
    ebb_occupancy *o = EBB_NEW(ebb_occupancy, 1);
    *o = (ebb_occupancy){packing, EBB_NEW(ebb_span, packing->spans.count), .leaves = 1};
    EBB_EACH (span, packing->spans)
        o->spans[span - packing->spans.at] = (ebb_span){moments[span->from], moments[span->to]};
    free(moments);
    while (o->leaves < count)
        o->leaves *= 2;
    o->nodes = EBB_NEW(node, 2 * (size_t)o->leaves);
    return o;
}

void ebb_occupancy_free(ebb_occupancy *o) {
    for (size_t i = 0; i < 2 * (size_t)o->leaves; i++) {
        free(o->nodes[i].always);
        free(o->nodes[i].ever);
    }
    free(o->nodes);
    free(o->spans);
    free(o->cursors.at);
    free(o);
}

/* The first range of [from, end) that ends above the address. */
static const range *first_above(const range *from, const range *end, uint64_t address) {
    while (from < end) {
        const range *middle = from + (end - from) / 2;
        if (middle->high > address)
            end = middle;
        else
            from = middle + 1;
    }
    return from;
}

static ranges *with_room(ranges *set) {
    if (set && set->count < set->capacity)
        return set;
    uint32_t count = set ? set->count : 0, capacity = 2 * count + 1;
    ranges *grown = ebb_zeroed(1, sizeof *grown + capacity * sizeof(range));
    *grown = (ranges){count, capacity};
    if (set)
        memcpy(grown->at, set->at, count * sizeof(range));
    free(set);
    return grown;
}

/* Returns false if the set held the range already. */
static bool add_range(ranges **where, range added) {
    ranges *set = *where ? *where : with_room(NULL);
    size_t first = 0;
    if (added.low)
        first = (size_t)(first_above(set->at, set->at + set->count, added.low - 1) - set->at);
    size_t end = first;
    while (end < set->count && set->at[end].low <= added.high)
        end++;
    if (end == first) {
        *where = set = with_room(set);
    } else if (set->at[first].low <= added.low && added.high <= set->at[first].high) {
        return false;
    } else {
        added.low = EBB_MIN(added.low, set->at[first].low);
        added.high = EBB_MAX(added.high, set->at[end - 1].high);
    }
    if (end != first + 1)
        memmove(&set->at[first + 1], &set->at[end], (set->count - end) * sizeof(range));
    set->at[first] = added;
    set->count = (uint32_t)(set->count + 1 - (end - first));
    return true;
}

static void take_node(ebb_occupancy *o, uint32_t index, range taken) {
    if (index < o->leaves) /* a leaf is never met from below */
        add_range(&o->nodes[index].always, taken);
    /* A node's `ever` includes its children's, so the climb ends where nothing is new. */
    while (index && add_range(&o->nodes[index].ever, taken))
        index /= 2;
}

void ebb_occupancy_take(ebb_occupancy *o, const ebb_item *item, uint64_t offset_bytes) {
    range taken = {offset_bytes, offset_bytes + item->size_bytes};
    for (uint32_t i = 0; item->size_bytes && i < item->span_count; i++) {
        ebb_span span = o->spans[item->first_span + i];
        for (uint32_t a = span.from + o->leaves, b = span.to + o->leaves; a < b; a /= 2, b /= 2) {
            if (a % 2)
                take_node(o, a++, taken);
            if (b % 2)
                take_node(o, --b, taken);
        }
    }
}

static void watch(ebb_occupancy *o, const ranges *set) {
    if (set)
        EBB_PUSH(o->cursors, {set->at, set->at + set->count});
}

void ebb_occupancy_look(ebb_occupancy *o, const ebb_item *item) {
    o->item = item;
    o->floor_bytes = o->cursors.count = 0;
    for (uint32_t i = 0; i < item->span_count; i++) {
        ebb_span span = o->spans[item->first_span + i];
        uint32_t from = span.from + o->leaves, to = span.to + o->leaves;
        for (uint32_t a = from, b = to; a < b; a /= 2, b /= 2) {
            if (a % 2)
                watch(o, o->nodes[a++].ever);
            if (b % 2)
                watch(o, o->nodes[--b].ever);
        }
        for (uint32_t a = from / 2, b = (to - 1) / 2; a; a /= 2, b /= 2) {
            watch(o, o->nodes[a].always);
            if (b != a)
                watch(o, o->nodes[b].always);
        }
    }
}

uint64_t ebb_occupancy_next(ebb_occupancy *o, uint64_t *top) {
    uint64_t size_bytes = o->item->size_bytes, unit = o->item->alignment_bytes;
    uint64_t bottom = ebb_round_up(o->floor_bytes, unit);
    for (bool moved = true; moved;) {
        moved = false;
        *top = UINT64_MAX;
        for (size_t i = 0; i < o->cursors.count;) {
            cursor *c = &o->cursors.at[i];
            if (c->next->high <= bottom)
                c->next = first_above(c->next + 1, c->end, bottom);
            for (; c->next < c->end && c->next->low < bottom + size_bytes; c->next++)
                if (c->next->high > bottom) {
                    bottom = (c->next->high + unit - 1) & ~(unit - 1);
                    moved = true;
                }
            if (c->next == c->end) {
                *c = o->cursors.at[--o->cursors.count];
                continue;
            }
            *top = EBB_MIN(*top, c->next->low);
            i++;
        }
    }
    o->floor_bytes = *top;
    return bottom;
}
